from tests.offline.conftest import berth

__all__ = ["berth"]
