"""The figures that the README repeats."""

import subprocess
import sys

HEADLINES = {
    "lp": ["real_top_1_unfamiliar", "tr_hard", "lead_hard"],
    "causal": ["parent_f1_linear_30", "parent_f1_nonlinear_30", "regret_against_botorch"],
    "planning": ["ultratool_node_f1", "ultratool_link_f1"],
    "live": ["digits_reward", "speed_over_mabwiser", "documents_accuracy_ratio", "documents_time_ratio"],
    "database": ["p95_over_start", "p95_over_tpe"],
    "dispatch": ["traces_least_loaded", "traces_shortest_delay"],
    "agents": ["speed_ppo", "speed_dqn", "speed_sac"],
    "training": ["lm_step_speed"],
}

if __name__ == "__main__":
    for area, names in HEADLINES.items():
        only = [word for name in names for word in ("--only", name)]
        subprocess.run([sys.executable, "-m", f"benchmarks.{area}", *only, *sys.argv[1:]], check=True)
