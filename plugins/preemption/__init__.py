"""DefaultPreemption: `search` finds a plan, `books` remembers it, and `evicting` carries it out."""
