"""Many takes and their output folder: discover, plan, store, run.

discover    discovery, camera_search, config, request
plan        planner, plan, subject_plan, survey, identity, layers, jobs
store       store, saved; catalogue, origins, bookkeeping; assessing, reviews, judging
run         run, in_memory, steps, tasks, outcomes, reader, workers, cluster; footage, detecting, detection_pieces
"""
