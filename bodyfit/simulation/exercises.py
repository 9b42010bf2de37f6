"""Fitness exercises as keyframes. Angles are in degrees; a name with no side sets both."""

STAND = {"arm_out": 12, "elbow": 12, "leg_out": 3, "toes_out": 8, "knee": 3, "ankle": 3, "grip": 0.25}
_SQUAT = STAND | {"pitch": 28, "spine": 12, "neck": -20, "hip": 110, "knee": 112, "ankle": 30, "leg_out": 14}
_SQUAT |= {"arm_forward": 120, "pronation": 70, "grip": 0.1}
_HANDS_DOWN = {"pronation": 75, "wrist": 75, "grip": 0.0, "arm_out": 10, "elbow": 6, "level": 1, "neck": -20}
_PLANK = STAND | _HANDS_DOWN | {"pitch": 70, "arm_forward": 72, "ankle": 12, "toes": 50, "toes_out": 0}
_PLANK_LOW = _PLANK | {"pitch": 84, "arm_forward": -8, "arm_out": 32, "elbow": 108, "arm_twist": 12, "wrist": 65}
_CROUCH = _PLANK | {"pitch": 68, "spine": 35, "hip": 125, "knee": 118, "ankle": 25, "toes": 30, "arm_forward": 108}
_CROUCH |= {"leg_out": 2, "arm_out": 20, "wrist": 62}
_REACH = STAND | {"arm_forward": 160, "arm_out": 20, "ankle": -28, "grip": 0.0}
_LAND = STAND | {"pitch": 18, "hip": 48, "knee": 52, "ankle": 22, "arm_forward": 30, "arm_out": 20}
_TUCK = _CROUCH | {"pitch": 128, "spine": 15, "hip": 95, "knee": 105, "arm_forward": 140, "level": 0}
_TUCK |= {"ankle": -15, "toes": 0, "wrist": 78}
_KICK = _TUCK | {"pitch": 142, "spine": 0, "hip": 25, "knee": 25, "arm_forward": 148}
_HOLD = STAND | {"pronation": -65, "grip": 0.8, "arm_out": 15}
_CURL = {"elbow": 132, "arm_forward": 12, "wrist": -12}
_OPEN = STAND | {"arm_forward": 45, "arm_out": 35, "elbow": 70, "arm_twist": 15, "grip": 0.05}
_CROSSED = STAND | {"arm_out": 0, "arm_twist": 84, "elbow": 102, "grip": 0.35, "wrist": -15}
_CROSSED |= {"left_arm_forward": 52, "right_arm_forward": 30, "right_elbow": 90, "crossed": 1}
_CROSSING = _CROSSED | {"left_arm_forward": 78, "right_arm_forward": 38, "elbow": 85, "right_elbow": 75}


def _one_side(side: str, angles: dict) -> dict:
    return {f"{side}_{name}": angle for name, angle in angles.items()}


EXERCISES: dict[str, list] = {
    "squat": [(0, STAND), (0.3, STAND), (1.4, _SQUAT), (1.6, _SQUAT), (2.6, STAND)],
    "push_up": [(0, _PLANK), (0.2, _PLANK), (1.1, _PLANK_LOW), (1.2, _PLANK_LOW), (2.0, _PLANK)],
    "burpee": [
        (0, STAND),
        (0.8, _CROUCH),
        (1.3, _PLANK),
        (1.5, _PLANK),
        (2.0, _CROUCH),
        (2.45, _LAND),
        (2.65, _REACH),
        (2.87, _REACH | {"lift": 0.24}),
        (3.09, _REACH | {"arm_forward": 100}),
        (3.3, _LAND),
        (3.8, STAND),
    ],
    "mule_kick": [(0, _CROUCH), (0.4, _CROUCH), (0.85, _TUCK), (1.15, _KICK), (1.5, _TUCK), (1.95, _CROUCH)],
    "curls": [
        (0, _HOLD | {"grip": 0.1}),
        (0.5, _HOLD),
        (1.4, _HOLD | _one_side("left", _CURL)),
        (2.4, _HOLD | _one_side("right", _CURL)),
        (3.3, _HOLD),
        (3.8, _HOLD | {"grip": 0.1}),
    ],
    "arms_crossed": [
        (0, STAND),
        (0.6, _OPEN),
        (1.2, _CROSSING),
        (1.7, _CROSSED),
        (2.8, _CROSSED),
        (3.3, _CROSSING),
        (3.9, _OPEN),
        (4.4, STAND),
    ],
}
"""One repetition of each: (seconds, angles). `grip` runs from a flat hand at 0 to a fist at 1, `lift` is metres off
the floor, and `level` is how far the body pitches so that hands and feet both rest on it."""


def _stride(size: float, ahead: str, behind: str) -> dict:
    front = {"hip": 26 * size, "knee": 8 + 30 * (size - 1), "arm_forward": -18 * size}
    back = {"hip": -10 * size, "knee": 22 * size**2, "arm_forward": 20 * size}
    return STAND | {"elbow": 20 + 110 * (size - 1)} | _one_side(ahead, front) | _one_side(behind, back)


def _gait(size: float, seconds: float) -> list:
    """Keyframes of one cycle of `seconds`. A `size` of 1 is a walk, and 1.6 a run."""
    left = _stride(size, "left", "right")
    right = _stride(size, "right", "left")
    return [(0, left), (seconds / 2, right), (seconds, left)]


_LEANING = STAND | {"pitch": 3, "hip": 6, "knee": 8, "ankle": 5, "neck": -8, "arm_forward": -14, "toes_out": 20}
_EMBRACE = _LEANING | {"left_arm_forward": 4, "left_elbow": 18, "right_arm_forward": -24}

# For takes of several people, who are also carried along paths.
WALK = _gait(1, 1.1)
RUN = _gait(1.6, 0.7)
SPIN = [(0, STAND), (0.6, STAND | {"arm_out": 35}), (1.2, STAND)]
JUMP = [(0, _LAND), (0.25, _REACH), (0.45, _REACH | {"lift": 0.22}), (0.65, _REACH | {"arm_forward": 90}), (0.9, _LAND)]
HUDDLE = [
    *((0.5 * step, WALK[step % 2][1]) for step in range(3)),
    (1.7, _LEANING),
    (2.6, _EMBRACE),
    (3.5, _LEANING | {"spine": 6}),
    (4.3, _LEANING),
    *((5 + 0.5 * step, WALK[step % 2][1]) for step in range(3)),
]
