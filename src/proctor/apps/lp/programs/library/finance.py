"""These programs invest and budget money."""

import numpy as np

from proctor.apps.lp.programs.draft import Draft
from proctor.apps.lp.programs.language import Program


def portfolio(draft: Draft) -> Program:
    assets = draft.members("a", 6, 18)
    sectors = draft.members("s", 3, 4)
    draft.owner("sector", assets, sectors)
    gain = draft.table("gain[a]", 0.06, 0.4)
    risk = draft.table("risk[a]", 2 * gain, 0.2)
    draft.table("target", gain.mean())
    draft.table("appetite", 1.2 * risk.mean())
    draft.table("largest", min(1, 3 / assets))
    draft.share("sector_most[s]", 1.2 / sectors, 2 / sectors)
    draft.share("sector_least[s]", 0.2 / sectors, 0.6 / sectors)
    draft.mask("held", np.full(assets, round(1 / assets, 3)))
    return draft.program("""
        weight[a] in 0 .. largest
        trade[a] in -0.2 .. 0.2
        fully_invested: weight[a] == 1
        min_return: gain[a] weight[a] >= target
        ? risk_budget: risk[a] weight[a] <= appetite
        sector_cap[s]: sector[a,s] weight[a] <= sector_most[s]
        ? sector_floor[s]: sector[a,s] weight[a] >= sector_least[s]
        ? rebalance[a]: weight[a] - trade[a] == held[a]
        minimise: risk[a] weight[a]
    """)


def cash_management(draft: Draft) -> Program:
    draft.periods("t", 6, 18)
    bills = draft.table("bills[t]", draft.scale(50, 900000), 0.35)
    draft.table("receipts[t]", 1.15 * bills.mean(), 0.3)
    draft.table("opening", bills.mean())
    draft.table("credit", 0.8 * bills.mean())
    draft.table("buffer", 0.2 * bills.mean())
    draft.mask("interest", 1.01)
    draft.mask("deposit_rate", 1.02)
    return draft.program("""
        cash[t]
        loan[t] in 0 .. credit
        deposit[t]
        paid[t]
        ledger[t]: cash[t] == cash[t-1] + opening first[t] + receipts[t] - paid[t] + loan[t] \
- interest loan[t-1] - deposit[t] + deposit_rate deposit[t-3]
        payables[t]: paid[t] >= bills[t]
        min_cash[t]: cash[t] >= buffer
        ? repaid[t] if last[t]: loan[t] == 0
        maximise: last[t] cash[t]
    """)


def capital_budgeting(draft: Draft) -> Program:
    projects = draft.members("pq", 8, 18)
    units = draft.members("d", 2, 4)
    draft.periods("t", 3, 6)
    draft.owner("division", projects, units)
    draft.mask("needs", np.triu(draft.rng.random((projects, projects)) < 0.6 / projects, 1))
    outlay = draft.table("outlay[p,t]", draft.scale(5, 900), 0.5)
    draft.table("funds[t]", 0.55 * outlay.sum(axis=0), 0.1)
    people = draft.table("people[p]", 8, whole=True)
    draft.table("engineers", 0.65 * people.sum(), whole=True)
    draft.table("quota[d]", 0.3 * projects / units, 0.2, whole=True)
    value = draft.table("value[p]", 1.5 * outlay.sum(axis=1), 0.2)
    draft.table("hurdle", 0.4 * value.sum())
    return draft.program("""
        chosen[p] binary
        carried[t]
        budget[t]: outlay[p,t] chosen[p] + carried[t] - carried[t-1] <= funds[t]
        ? staffing: people[p] chosen[p] <= engineers
        at_least[d]: division[p,d] chosen[p] >= quota[d]
        ? requires[p,q] if needs[p,q]: chosen[p] <= chosen[q]
        ? promised: value[p] chosen[p] >= hurdle
        maximise: value[p] chosen[p]
    """)


def advertising(draft: Draft) -> Program:
    channels = draft.members("c", 3, 7)
    draft.members("a", 2, 5)
    weeks = draft.periods("t", 3, 8)
    reach = draft.table("reach[a,c]", draft.scale(200, 90000), 0.5)
    price = draft.table("price[c]", draft.scale(50, 9000), 0.5)
    slots = draft.table("slots[c]", 14, whole=True)
    draft.table("goal[a]", 0.45 * weeks * reach @ slots, 0.12)
    draft.table("weekly[t]", 0.55 * draft.margin() * price @ slots, 0.1)
    draft.table("total", 0.45 * draft.margin() * weeks * price @ slots)
    draft.share("most_share", min(0.9, 2 / channels), min(0.95, 3 / channels))
    return draft.program("""
        spots[c,t] integer in 0 .. slots[c]
        spent[t] in 0 .. weekly[t]
        spending[t]: spent[t] == price[c] spots[c,t]
        audience[a]: reach[a,c] spots[c,t] >= goal[a]
        overall_budget: spent[t] <= total
        ? mix[c]: price[c] spots[c,t] <= most_share spent[t]
        ? presence[t]: spots[c,t] >= 3
        minimise: spent[t]
    """)


def pension_fund(draft: Draft) -> Program:
    bonds = draft.members("b", 6, 14)
    ratings = draft.members("r", 2, 3, grows=False)
    years = draft.periods("t", 5, 12)
    matures = np.linspace(0, years - 1, bonds).round()[:, None]
    draft.mask("alive", np.arange(years) <= matures)
    draft.mask("matures", np.arange(years) == matures)
    draft.owner("rated", bonds, ratings)
    draft.table("coupon[b]", 4, 0.3)
    draft.table("price[b]", 100, 0.03)
    owed = draft.table("owed[t]", draft.scale(1e3, 1e6), 0.25)
    draft.table("issue[b]", 2 * draft.margin() * owed.sum() / bonds / 100, 0.2)
    draft.table("assets", draft.scale(1.0, 1.3) * owed.sum())
    draft.table("exposure[r]", draft.margin() * owed.sum() / ratings, 0.1)
    return draft.program("""
        bought[b] in 0 .. issue[b]
        surplus[t]
        liabilities[t]: coupon[b] alive[b,t] bought[b] + 100 matures[b,t] bought[b] + 1.01 surplus[t-1] \
- surplus[t] == owed[t]
        fund: price[b] bought[b] <= assets
        ? rating_limit[r]: rated[b,r] price[b] bought[b] <= exposure[r]
        minimise: price[b] bought[b]
    """)
