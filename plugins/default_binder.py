from scheduler.framework import BindPlugin, Pod


class DefaultBinder(BindPlugin):
    """Binds a pod through its `binding` subresource."""

    async def bind(self, pod: Pod, node_name: str) -> bool:
        await self.handle.writer.bind(pod, node_name)
        return True
