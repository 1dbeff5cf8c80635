"""Networks: one protocol, and the kinds that follow it."""

from luban.training.policies.networks.protocol import Network
from luban.training.policies.networks.standard import Standard
from luban.training.policies.own_parts import is_own
from luban.training.policies.spec import PolicySpec


def network_for(spec: PolicySpec, acts: bool = True) -> Network:
    """A network that does not act is a critic, and has only values."""
    if is_own(spec.network):
        from luban.training.policies.networks.own import Own  # it imports JAX

        return Own(spec, acts)
    return Standard(spec, acts)
