"""These programs schedule jobs, projects and rooms."""

import numpy as np

from proctor.apps.lp.programs.draft import Draft
from proctor.apps.lp.programs.language import Program


def sequencing(draft: Draft) -> Program:
    jobs = draft.members("ij", 4, 6, grows=False)
    length = draft.table("length[i]", draft.scale(3, 90), whole=True)
    ends = length.cumsum()
    draft.table("release[i]", 0.6 * (ends - length) + 1, 0.1, whole=True)
    draft.table("due[i]", draft.margin() * ends + length.mean(), 0.05, whole=True)
    draft.table("big_m", 10 ** np.ceil(np.log10(3 * ends[-1])), 0)
    draft.table("weight[i]", jobs, whole=True)
    return draft.program("""
        begin[i] in release[i] .. 1e999
        order[i,j] binary if before[i,j]
        deadline[i]: begin[i] + length[i] <= due[i]
        ahead[i,j] if before[i,j]: begin[i] + length[i] <= begin[j] + big_m - big_m order[i,j]
        behind[i,j] if before[i,j]: begin[j] + length[j] <= begin[i] + big_m order[i,j]
        minimise: weight[i] begin[i]
    """)


def project(draft: Draft) -> Program:
    tasks = draft.members("ij", 6, 16)
    length = draft.table("length[i]", draft.scale(4, 40), whole=True)
    follows = draft.mask("follows", np.triu(draft.rng.random((tasks, tasks)) < 2.5 / tasks, 1))
    ends = length.copy()
    for task in range(tasks):
        ends[task] += (ends * follows[:, task]).max()
    most = draft.table("most[i]", 0.3 * length, 0.15, whole=True)
    draft.table("horizon", draft.scale(0.85, 1.0) * ends.max(), whole=True)
    price = draft.table("price[i]", 400)
    draft.table("funds", 0.6 * price @ most)
    return draft.program("""
        start[i]
        crash[i] in 0 .. most[i]
        finish[i]
        duration[i]: finish[i] == start[i] + length[i] - crash[i]
        precedence[i,j] if follows[i,j]: start[j] >= finish[i]
        deadline[i]: finish[i] <= horizon
        ? budget: price[i] crash[i] <= funds
        minimise: price[i] crash[i] + finish[i]
    """)


def timetable(draft: Draft) -> Program:
    courses = draft.members("c", 5, 9)
    rooms = draft.members("r", 2, 3, grows=False)
    teachers = draft.members("p", 3, 4)
    slots = draft.periods("t", 5, 8)
    draft.owner("teaches", courses, teachers)
    draft.table("lessons[c]", min(rooms * slots / courses, slots / 3) / draft.margin(), 0.2, whole=True)
    pupils = draft.table("pupils[c]", 28, 0.2, whole=True)
    draft.table("seats[r]", pupils.max() * 1.1, 0.1, whole=True)
    draft.table("dislike[c,t]", 3, 0.6, whole=True)
    return draft.program("""
        x[c,r,t] binary
        all_lessons[c]: x[c,r,t] == lessons[c]
        one_per_room[r,t]: x[c,r,t] <= 1
        teacher_clash[p,t]: teaches[c,p] x[c,r,t] <= 1
        ? room_size[r,t]: pupils[c] x[c,r,t] <= seats[r]
        ? spread[c,t] if later[t]: x[c,r,t-0:1] <= 1
        minimise: dislike[c,t] x[c,r,t]
    """)


def machine_loading(draft: Draft) -> Program:
    jobs = draft.members("j", 6, 16)
    machines = draft.members("m", 3, 5)
    draft.sparse("able", jobs, machines, 0.75)
    time = draft.table("time[j,m]", draft.scale(0.5, 200))
    draft.table("shift[m]", 1.15 * draft.margin() * time.mean(axis=0) * jobs / machines, 0.15)
    draft.table("price[j,m]", 20)
    draft.table("tools", 1.7 * jobs / machines, whole=True)
    return draft.program("""
        assign[j,m] binary if able[j,m]
        used[m] binary
        each_job_once[j]: assign[j,m] == 1
        machine_time[m]: time[j,m] assign[j,m] <= shift[m] used[m]
        ? tool_slots[m]: assign[j,m] <= tools
        minimise: price[j,m] assign[j,m] + 50 used[m]
    """)


def batch_plant(draft: Draft) -> Program:
    recipes = draft.members("i", 2, 4)
    steps = draft.periods("t", 8, 16)
    vessel = draft.table("vessel[i]", draft.scale(20, 2000))
    length = draft.rng.integers(1, 3)
    lines = draft.table("lines", recipes * 0.7, whole=True)
    kept = draft.share("kept[i]", 0.8, 0.98)
    batches = (steps - length) / (length + 1) * lines / recipes / draft.margin() / 1.3
    order = draft.table("order[i]", batches * vessel * kept, 0.1)
    draft.table("feed[t]", 1.8 * order.sum() / steps, 0.15)
    draft.table("silo", 2 * vessel.sum())
    return draft.program(f"""
        runs[i,t] binary
        size[i,t]
        raw[t] in 0 .. silo
        bought[t] in 0 .. feed[t]
        done[i,t]
        occupancy[t]: runs[i,t-0:{length}] <= lines
        batch_max[i,t]: size[i,t] - vessel[i] runs[i,t] <= 0
        ? batch_min[i,t]: size[i,t] - 0.25 vessel[i] runs[i,t] >= 0
        raw_balance[t]: raw[t] == raw[t-1] + bought[t] - size[i,t]
        product_balance[i,t]: done[i,t] == done[i,t-1] + kept[i] size[i,t-{length}]
        orders[i]: last[t] done[i,t] >= order[i]
        minimise: 100 runs[i,t] + bought[t] + 0.05 done[i,t]
    """)


def maintenance(draft: Draft) -> Program:
    units = draft.members("u", 4, 8)
    weeks = draft.periods("t", 10, 16)
    length = draft.rng.integers(1, 3)
    size = draft.table("size[u]", draft.scale(50, 600), 0.25)
    crew = draft.table("crew[u]", 6, 0.25, whole=True)
    together = np.ceil(draft.margin() * units * (length + 1) / weeks)
    draft.table("staff[t]", together * crew.max(), 0.08, whole=True)
    draft.table("load[t]", size.sum() - 1.1 * together * size.max(), 0.04)
    draft.table("price[u,t]", 100)
    return draft.program(f"""
        begins[u,t] binary
        out[u,t] in 0 .. 1
        serviced[u]: begins[u,t] == 1
        outage[u,t]: out[u,t] == begins[u,t-0:{length}]
        crew_limit[t]: crew[u] out[u,t] <= staff[t]
        adequacy[t]: size[u] - size[u] out[u,t] >= load[t]
        minimise: price[u,t] begins[u,t]
    """)
