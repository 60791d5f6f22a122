"""These programs roster people and plan a workforce."""

import numpy as np

from proctor.apps.lp.programs.draft import Draft
from proctor.apps.lp.programs.language import Program


def ward_roster(draft: Draft) -> Program:
    people = draft.members("n", 6, 12)
    shifts = draft.members("s", 2, 3, grows=False)
    days = draft.periods("t", 5, 10)
    draft.mask("night", np.arange(shifts) == shifts - 1)
    draft.mask("early", np.arange(shifts) == 0)
    draft.mask("on_leave", draft.rng.random((people, days)) < 0.06)
    need = draft.table("need[s,t]", 0.7 * people / shifts / draft.margin(), 0.15, whole=True)
    draft.table("contract[n]", 8 * np.ceil(0.72 * days), 0.06, whole=True)
    draft.table("hours[s]", 8, 0.06, whole=True)
    draft.table("fewest", 0.6 * need.sum() / people, whole=True)
    draft.table("wage[n,s]", 200, 0.2)
    run = draft.rng.integers(3, 6)
    return draft.program(f"""
        work[n,s,t] binary
        cover[s,t]: work[n,s,t] >= need[s,t]
        one_shift[n,t]: work[n,s,t] <= 1
        max_hours[n]: hours[s] work[n,s,t] <= contract[n]
        ? min_shifts[n]: work[n,s,t] >= fewest
        ? rest[n,t] if later[t]: night[s] work[n,s,t-1] + early[s] work[n,s,t] <= 1
        ? consecutive[n,t]: work[n,s,t-0:{run}] <= {run}
        ? leave[n,t] if on_leave[n,t]: work[n,s,t] == 0
        minimise: wage[n,s] work[n,s,t]
    """)


def shift_starts(draft: Draft) -> Program:
    hours = draft.periods("t", 7, 24, cyclic=True)
    length = max(2, hours // 3)
    need = draft.table("need[t]", draft.scale(6, 80), 0.3, whole=True)
    draft.table("headcount", draft.margin() * need.sum() / (length + 1), whole=True)
    draft.table("desks", draft.margin() * need.max(), whole=True)
    draft.table("agency", 0.15 * need.mean(), whole=True)
    draft.table("wage[t]", 160, 0.15)
    return draft.program(f"""
        starting[t] integer
        temps[t] integer in 0 .. agency
        coverage[t]: starting[t-0:{length}] + temps[t] >= need[t]
        total_staff: starting[t] <= headcount
        ? seats[t]: starting[t-0:{length}] <= desks
        minimise: wage[t] starting[t] + 90 temps[t]
    """)


def workforce(draft: Draft) -> Program:
    grades = draft.members("kj", 2, 4)
    draft.periods("t", 4, 12)
    staff = draft.table("staff[k]", draft.scale(20, 900), whole=True)
    hours = draft.table("hours", 160, 0)
    draft.table("work[k,t]", hours * staff[:, None], 0.07)
    draft.table("intake[k]", 0.2 * staff, 0.2, whole=True)
    draft.table("courses", 0.08 * staff.sum(), whole=True)
    draft.share("staying[k]", 0.9, 0.98)
    draft.mask("below", np.eye(grades, k=1))
    draft.mask("junior", np.arange(grades) < grades - 1)
    draft.table("salary[k]", 3000)
    return draft.program("""
        employed[k,t]
        hired[k,t] in 0 .. intake[k]
        released[k,t]
        trained[k,t] if junior[k]
        overtime[k,t]
        continuity[k,t]: employed[k,t] == staying[k] employed[k,t-1] + staff[k] first[t] + hired[k,t] \
- released[k,t] - trained[k,t] + below[j,k] trained[j,t]
        workload[k,t]: hours employed[k,t] + overtime[k,t] >= work[k,t]
        overtime_cap[k,t]: overtime[k,t] <= 12 employed[k,t]
        ? training_places[t]: trained[k,t] <= courses
        minimise: salary[k] employed[k,t] + 900 hired[k,t] + 2000 released[k,t] + 400 trained[k,t] \
+ 35 overtime[k,t]
    """)


def consultants(draft: Draft) -> Program:
    people = draft.members("e", 5, 10)
    projects = draft.members("p", 3, 6)
    draft.sparse("skilled", people, projects, 0.7)
    hours = draft.table("hours[e]", draft.scale(35, 160), 0.15, whole=True)
    draft.table("effort[p]", hours.sum() / projects / draft.margin(), 0.25)
    draft.table("speed[e,p]", 1.0, 0.15)
    draft.table("big_m", 10 ** np.ceil(np.log10(hours.max())), 0)
    draft.table("juggling", 1 + np.ceil(1.5 * projects / people), 0)
    draft.table("rate[e]", 90)
    return draft.program("""
        booked[e,p] if skilled[e,p]
        member[e,p] binary if skilled[e,p]
        required_effort[p]: speed[e,p] booked[e,p] >= effort[p]
        availability[e]: booked[e,p] <= hours[e]
        link[e,p]: booked[e,p] <= big_m member[e,p]
        max_projects[e]: member[e,p] <= juggling
        ? min_team[p]: member[e,p] >= 2
        minimise: rate[e] booked[e,p] + 100 member[e,p]
    """)


def call_centre(draft: Draft) -> Program:
    teams = draft.members("g", 2, 4)
    queues = draft.members("q", 2, 4)
    hours = draft.periods("t", 8, 16)
    length = draft.rng.integers(2, 5)
    draft.sparse("trained", teams, queues, 0.7)
    calls = draft.table("calls[q,t]", draft.scale(30, 400), 0.25, whole=True)
    rate = draft.table("rate[g,q]", 10, 0.2)
    agents = calls.sum(axis=0).max() / rate.mean()
    draft.table("pool[g]", 1.2 * draft.margin() * agents * hours / (length + 1) / teams, 0.2, whole=True)
    draft.table("seats", 1.2 * draft.margin() * agents, whole=True)
    draft.table("wage[g]", 110, 0.2)
    return draft.program(f"""
        shifts[g,t] integer
        answering[g,q,t] if trained[g,q]
        service[q,t]: rate[g,q] answering[g,q,t] >= calls[q,t]
        present[g,t]: answering[g,q,t] <= shifts[g,t-0:{length}]
        team_size[g]: shifts[g,t] <= pool[g]
        ? floor_space[t]: shifts[g,t-0:{length}] <= seats
        minimise: wage[g] shifts[g,t]
    """)
