"""The sex, height and weight that a C3D file gives for its subject."""

from contextlib import suppress

from bodyfit.capture.errors import InputError
from bodyfit.capture.subject import Traits
from bodyfit.io.c3d_parameters import Parameters

HEIGHTS = ("PROCESSING:HEIGHT", "PROCESSING:$HEIGHT", "SUBJECT:HEIGHT")
WEIGHTS = ("PROCESSING:BODYMASS", "PROCESSING:$BODYMASS", "SUBJECT:WEIGHT")
SEXES = ("SUBJECT:SEX", "SUBJECT:GENDER")
UNITS_PER_METRE = (1, 100, 1000)
"""The file does not say which a height is in, but only one of them makes it a person's."""
SEX_WORDS = {"f": "female", "female": "female", "m": "male", "male": "male"}


def read_traits(parameters: Parameters) -> Traits:
    """Vicon's PROCESSING group, or the older SUBJECT group. A value that nobody could have, such as 0, is left out."""
    heights = [value for key in HEIGHTS for value in parameters.numbers(key).ravel()[:1].tolist()]
    weights = [value for key in WEIGHTS for value in parameters.numbers(key).ravel()[:1].tolist()]
    words = [text.strip().lower() for key in SEXES for text in parameters.texts(key)[:1]]
    candidates: list[dict[str, object]] = [
        *({"height_m": round(height / units, 3)} for height in heights for units in UNITS_PER_METRE),
        *({"weight_kg": round(weight, 1)} for weight in weights),
        *({"sex": SEX_WORDS[word]} for word in words if word in SEX_WORDS),
    ]
    believable: dict[str, object] = {}
    for candidate in candidates:
        with suppress(InputError):
            Traits.checked(candidate)
            believable = candidate | believable
    return Traits.checked(believable)
