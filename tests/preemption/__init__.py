"""DefaultPreemption in the real engine, on virtual time."""
