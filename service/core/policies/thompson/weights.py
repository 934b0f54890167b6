from service.core.policies.thompson.policy import Thompson
from service.core.state import BanditState


def thompson_weights(state: BanditState, seed: int = 0) -> tuple[list[float], list[int]]:
    found = Thompson(seed).weights(state)
    return found.weights, [arm for arm in found.order if state.arms[arm].usage.active]
