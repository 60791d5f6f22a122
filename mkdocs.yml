site_name: Proctor
site_dir: build/site
theme: {name: readthedocs, highlightjs: false}
hooks: [tools/site.py]
validation: {omitted_files: warn, anchors: warn, unrecognized_links: warn}
nav:
  - index.md
  - getting-started.md
  - tutorial.md
  - Applications:
      - lp.md
      - lp-training.md
      - causal.md
      - causal-training.md
      - planner.md
      - plans.md
      - router.md
      - documents.md
      - database.md
      - dispatch.md
      - orchestration.md
  - The library:
      - tasks.md
      - runs.md
      - training.md
      - language.md
      - trl.md
      - agents.md
      - sb3.md
      - comparing.md
      - live.md
      - scale.md
      - extending.md
  - Reference:
      - recipes.md
      - formats.md
      - benchmarks.md
      - troubleshooting.md
      - CHANGELOG.md
      - architecture.md
      - contributing.md
