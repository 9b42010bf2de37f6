"""The cases that are reported, and those that may be tuned on. The two share no person, motion, build or seed.

Every person whose takes guided bodyfit's skinning or gap prediction is in the tuning split.
"""

from scoreboard.cases import Case, MarkerTake, OnFloor, Simulated, Standing, TwoTakes, UnseenCamera
from scoreboard.soma.builds import Build

Split = dict[str, tuple[Case, ...]]
"""Groups of cases, by the names that rows ask for."""

_CMU_WITHHELD = "STRN RBAC LBWT LUPA RFRM LTHI RSHN"

_BASKETBALL = MarkerTake("markers/cmu/cmu_dribble_shoot_basketball.c3d", withheld=_CMU_WITHHELD)
_PLUG_IN_GAIT = MarkerTake(
    "markers/pig_pycgm/Movement_trial.c3d", withheld="STRN RBAK LPSI LUPA RUPA RFRM", stature=1.679, mass=85
)
_ISB_WALK = MarkerTake(
    "markers/rehazenter/2014001_C1_01.c3d", withheld="SXS L_SIA R_SRS L_IPS R_FTC L_FME R_TTC L_FAX R_HME L_UOA"
)
_SPRINT = MarkerTake(
    "markers/hard/sprinter/run0900cms.trc",
    virtual=r"x\d+",
    withheld="T7 LARM RFOREARM LTHLP RTHAD LPAT LTIAP RTILAT",
)
_RUN = MarkerTake("truth/known_subjects/hamner_run300.trc", stature=1.772, mass=80.5)
_LEGS_WALK = MarkerTake("truth/known_subjects/qcmas_186cm.c3d", virtual=".*_M[OALP]", stature=1.86, mass=70.2)
_HEAVY_STATIC = MarkerTake(
    "truth/known_subjects/high_bmi_static.trc", (0, 120), virtual="mid.*|.*_proj", stature=1.65, mass=90.3
)
_REPORT_PLATES = (
    OnFloor(_RUN, "+y", "truth/known_subjects/hamner_run300_grf.mot"),
    OnFloor(_LEGS_WALK, "+z", _LEGS_WALK.path),
    OnFloor(_ISB_WALK, "+z", _ISB_WALK.path),
)
_VIDEOS = tuple(UnseenCamera("video/pose2sim_single", "Calib_scene.toml", camera) for camera in range(4))

REPORT: Split = {
    "adults": (
        Simulated("thin", Build(1.58, 17.5, legs=0.98, head=1.06, belly=0.2), motion=2, seed=1),
        Simulated("short", Build(1.48, 27, legs=0.93, head=1.1, belly=0.3), motion=3, seed=2),
        Simulated("average", Build(1.74, 24), motion=3, seed=3),
        Simulated("stout", Build(1.8, 31, belly=0.8), motion=2, seed=4),
        Simulated("obese", Build(1.64, 40, legs=0.96, head=1.05, belly=0.45), motion=3, seed=5),
        Simulated("tall", Build(2.1, 23, legs=1.08, head=0.93), motion=2, seed=6),
    ),
    "children": (Simulated("child", Build(1.25, 16, legs=0.92, head=1.25), motion=3, seed=7),),
    "withheld": (_BASKETBALL, _PLUG_IN_GAIT, _ISB_WALK, _SPRINT),
    "whole body": (_BASKETBALL, _PLUG_IN_GAIT, _ISB_WALK),
    "pairs": (
        TwoTakes(_PLUG_IN_GAIT, MarkerTake("markers/pig_pycgm/Static_trial.c3d", (0, 120))),
        TwoTakes(_ISB_WALK, MarkerTake("markers/rehazenter/2014001_ST.c3d")),
        TwoTakes(_SPRINT, MarkerTake("markers/hard/sprinter/static.trc", (0, 120), virtual=r"x\d+")),
    ),
    "known size": (
        _PLUG_IN_GAIT,
        _RUN,
        _HEAVY_STATIC,
        _LEGS_WALK,
    ),
    "video": _VIDEOS,
    "with a forearm": (_PLUG_IN_GAIT,),
    "impacts": (_RUN, _ISB_WALK, _LEGS_WALK),
    "without arms": (_LEGS_WALK, _HEAVY_STATIC),
    "on the floor": (*_REPORT_PLATES, OnFloor(_SPRINT, "+y")),
    "force plates": _REPORT_PLATES,
    "standing": tuple(Standing(video, "+z", side=0, frames=(0, 72)) for video in _VIDEOS),
}

_SQUAT = MarkerTake(
    "markers/vicon53/squat.c3d",
    (0, 600),
    swaps=(("LMT1", "LMT5"), ("RMT1", "RMT5")),
    withheld="STRN LBSH RFSH LMWT RUPA LIEL RHIP LKNI RSHN",
)
_BREAKDANCE = MarkerTake("markers/cmu/85_02.c3d", (100, 580), withheld=_CMU_WITHHELD)
_SERVE = MarkerTake(
    "markers/optitrack_ktk/kinematics_tennis_serve_nan.c3d", (300, 600), withheld="STRN RBAK LPSI LUPA RFRM LTHI RTIB"
)
_DROP_JUMP = MarkerTake(
    "markers/opencap/subject4_DJ1.trc", withheld="L_Sternum R_humerus L_forearm R_elbow_med r_thigh2 L_thigh4 r_sh3"
)
_WALK = MarkerTake("truth/opencap_subject4/walking1.trc")
_LEGS_ONLY = MarkerTake("truth/known_subjects/fmc_179cm.c3d", stature=1.79, mass=81)
_TUNING_PLATES = (
    OnFloor(_WALK, "+y", "truth/opencap_subject4/walking1_grf.mot"),
    OnFloor(MarkerTake("truth/opencap_subject4/walking4.trc"), "+y", "truth/opencap_subject4/walking4_grf.mot"),
    OnFloor(_DROP_JUMP, "+y", "truth/opencap_subject4/DJ1_grf.mot"),
    OnFloor(_LEGS_ONLY, "+z", _LEGS_ONLY.path),
)

TUNING: Split = {
    "adults": (
        Simulated("slight", Build(1.66, 19, legs=1.02, belly=0.3), motion=1, seed=101),
        Simulated("heavy", Build(1.76, 37, legs=0.98, belly=0.7), motion=1, seed=103),
        Simulated("sturdy", Build(1.55, 29, legs=0.95, head=1.07, belly=0.35), motion=1, seed=102),
        Simulated("lanky", Build(1.98, 24, legs=1.05, head=0.95), motion=1, seed=104),
    ),
    "children": (Simulated("youngster", Build(1.33, 17, legs=0.94, head=1.2), motion=1, seed=105),),
    "withheld": (_SQUAT, _BREAKDANCE, _SERVE, _DROP_JUMP),
    "whole body": (_SQUAT, _BREAKDANCE, _SERVE),
    "pairs": (
        TwoTakes(_BREAKDANCE, MarkerTake("markers/cmu/85_12.c3d", (0, 480))),
        TwoTakes(_DROP_JUMP, _WALK),
    ),
    "known size": (_LEGS_ONLY,),
    "video": (),
    "with a forearm": (_BREAKDANCE,),
    "impacts": (_DROP_JUMP,),
    "without arms": (_LEGS_ONLY,),
    "on the floor": (*_TUNING_PLATES, OnFloor(_SERVE, "+z")),
    "force plates": _TUNING_PLATES,
    "standing": (Standing(_SQUAT, "+y", side=0, frames=(0, 600)),),
}

SPLITS = {"report": REPORT, "tuning": TUNING}
