"""Live decisions: the Decider, its rollout, the router and the PDF converter."""

from benchmarks import (
    live_bandits,
    live_catalogues,
    live_clicks,
    live_durability,
    live_ratings,
    live_rollout,
    live_router,
)
from benchmarks.figures import main

if __name__ == "__main__":
    main(
        __doc__,
        {
            ("digits_reward",): live_bandits.digits,
            ("nonlinear_reward",): live_bandits.nonlinear,
            ("catalogue_news", "catalogue_shop", "catalogue_headlines"): live_catalogues.catalogues,
            ("candidates_ms",): live_catalogues.speed,
            ("speed_over_mabwiser",): live_bandits.speed,
            ("time_after_a_million",): live_bandits.ageing,
            ("reward_after_a_shift",): live_bandits.shift,
            ("worse_rolled_back", "better_promoted", "equal_promoted"): live_rollout.rollouts,
            ("clicks_only", "clicks_only_patience_600", "clicks_only_a_minute_late"): live_clicks.clicks_only,
            ("rewards_lost_or_doubled",): live_durability.kills,
            ("open_bandit_ips", "open_bandit_snips", "open_bandit_effective_size"): live_bandits.open_bandit,
            ("router_apgr",): live_router.routing,
            ("equal_provider_share", "worse_provider_promoted"): live_ratings.sparse_ratings,
            ("passage_recall",): live_router.retrieval,
            ("router_added_ms",): live_router.overhead,
            ("router_streams_whole",): live_router.streams,
        },
        {("router_added_ms_at_100",): live_router.beside_litellm},
    )
