"""These programs blend ingredients to a specification."""

from proctor.apps.lp.programs.draft import Draft
from proctor.apps.lp.programs.language import Program


def feed_mix(draft: Draft) -> Program:
    foods = draft.members("f", 5, 14)
    nutrients = draft.members("n", 3, 7)
    units = 10 ** draft.rng.uniform(-1, 2.5, (nutrients, 1))
    content = draft.table("content[n,f]", units * (draft.rng.random((nutrients, foods)) < 0.85), 0.6)
    serving = draft.scale(0.5, 200)
    usual = serving * content.sum(axis=1)
    draft.table("least[n]", usual / draft.margin(), 0.08)
    draft.table("most[n]", usual * draft.margin(), 0.08)
    draft.table("stock[f]", 2.5 * serving)
    draft.table("bulk", 1.2 * serving * foods)
    draft.table("price[f]", 2, 0.6)
    return draft.program("""
        buy[f] in 0 .. stock[f]
        nutrient_min[n]: content[n,f] buy[f] >= least[n]
        ? nutrient_max[n]: content[n,f] buy[f] <= most[n]
        ? volume: buy[f] <= bulk
        minimise: price[f] buy[f]
    """)


def fuel_blending(draft: Draft) -> Program:
    streams = draft.members("c", 3, 6)
    draft.members("g", 2, 4)
    octane = draft.table("octane[c]", 92, 0.06)
    sulphur = draft.table("sulphur[c]", draft.scale(0.02, 30), 0.5)
    draft.table("rating[g]", 0.98 * octane.mean(), 0.02)
    draft.table("cap[g]", 1.2 * sulphur.mean(), 0.1)
    orders = draft.table("orders[g]", draft.scale(200, 40000))
    draft.table("barrels[c]", draft.margin() * orders.sum() / streams, 0.15)
    draft.table("plant", draft.margin() * orders.sum())
    draft.table("sells[g]", 90, 0.1)
    draft.table("costs[c]", 60, 0.2)
    return draft.program("""
        blend[c,g]
        made[g] in orders[g] .. 1e999
        mass_balance[g]: blend[c,g] == made[g]
        supply[c]: blend[c,g] <= barrels[c]
        min_octane[g]: octane[c] blend[c,g] >= rating[g] made[g]
        ? max_sulphur[g]: sulphur[c] blend[c,g] <= cap[g] made[g]
        ? blender: made[g] <= plant
        maximise: sells[g] made[g] - costs[c] blend[c,g]
    """)


def refinery(draft: Draft) -> Program:
    crudes = draft.members("c", 2, 5)
    products = draft.members("p", 3, 5)
    draft.periods("t", 3, 8)
    cuts = draft.share("cut[c,p]", 0.5 / products, 1.3 / products)
    run = draft.scale(50, 90000)
    draft.table("still[t]", draft.margin() * run, 0.08)
    draft.table("cargo[c]", 1.3 * draft.margin() * run / crudes, 0.2)
    sales = draft.table("sales[p,t]", 0.9 * run * cuts.mean(axis=0)[:, None], 0.12)
    draft.table("tank[p]", 1.5 * sales.mean(axis=1))
    draft.table("crude_price[c,t]", 70, 0.1)
    return draft.program("""
        distilled[c,t] in 0 .. cargo[c]
        produced[p,t]
        held[p,t] in 0 .. tank[p]
        sold[p,t]
        yields[p,t]: produced[p,t] == cut[c,p] distilled[c,t]
        still_capacity[t]: distilled[c,t] <= still[t]
        ? turndown[t]: distilled[c,t] >= 0.4 still[t]
        tank_balance[p,t]: held[p,t-1] + produced[p,t] == sold[p,t] + held[p,t]
        contracts[p,t]: sold[p,t] >= sales[p,t]
        minimise: crude_price[c,t] distilled[c,t] + held[p,t] - 20 sold[p,t]
    """)


def vegetable_oils(draft: Draft) -> Program:
    oils = draft.members("o", 4, 6)
    lines = draft.members("l", 2, 2, grows=False)
    draft.periods("t", 3, 8)
    draft.owner("refined_on", oils, lines)
    hardness = draft.table("hardness[o]", 5, 0.4)
    draft.table("softest", 0.8 * hardness.mean())
    draft.table("hardest", 1.2 * hardness.mean())
    orders = draft.table("orders[t]", draft.scale(100, 3000), 0.15)
    draft.table("line[l]", draft.margin() * orders.max() / 2, 0.1)
    draft.table("opening[o]", 0.6 * orders.mean(), 0.1)
    draft.table("tank", 1.5 * orders.mean())
    draft.table("market", 0.5 * orders.mean())
    draft.table("price[o,t]", 110, 0.15)
    return draft.program("""
        purchase[o,t] in 0 .. market
        refine[o,t]
        keep[o,t] in 0 .. tank
        food[t]
        storage[o,t]: keep[o,t-1] + opening[o] first[t] + purchase[o,t] - refine[o,t] - keep[o,t] == 0
        refining[l,t]: refined_on[o,l] refine[o,t] <= line[l]
        weight[t]: refine[o,t] - food[t] == 0
        hard_hi[t]: hardness[o] refine[o,t] - hardest food[t] <= 0
        hard_lo[t]: hardness[o] refine[o,t] - softest food[t] >= 0
        sales[t]: food[t] >= orders[t]
        ? closing[o]: last[t] keep[o,t] == opening[o]
        maximise: 150 food[t] - price[o,t] purchase[o,t] - 5 keep[o,t]
    """)


def alloys(draft: Draft) -> Program:
    scraps = draft.members("s", 5, 10)
    elements = draft.members("e", 2, 5)
    draft.members("a", 2, 4)
    assay = draft.table("assay[e,s]", 10 ** draft.rng.uniform(-2.3, -0.8, (elements, 1)), 0.5)
    usual = assay.mean(axis=1, keepdims=True)
    draft.table("floor[e,a]", 0.85 * usual, 0.06)
    draft.table("ceiling[e,a]", 1.2 * usual, 0.06)
    heat = draft.table("heat[a]", draft.scale(10, 4000))
    draft.share("melts[s]", 0.9, 0.99)
    draft.table("yard[s]", 1.2 * draft.margin() * heat.sum() / scraps, 0.2)
    draft.table("price[s]", 400)
    return draft.program("""
        charge[s,a]
        tonnage[a]: melts[s] charge[s,a] == heat[a]
        spec_low[e,a]: assay[e,s] charge[s,a] >= floor[e,a] heat[a]
        spec_high[e,a]: assay[e,s] charge[s,a] <= ceiling[e,a] heat[a]
        inventory[s]: charge[s,a] <= yard[s]
        minimise: price[s] charge[s,a]
    """)
