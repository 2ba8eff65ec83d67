"""A pool of limited, killable worker processes, for work whose cost the policy's text decides."""

from rollouts.sandbox.pool import Sandbox, SandboxError, SandboxTimeout

__all__ = ["Sandbox", "SandboxError", "SandboxTimeout"]
