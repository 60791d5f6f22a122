# General agents, for a request that comes with no tools. Seconds and reliabilities are rough guesses.
- name: research
  description: Research a subject, compare the options and report findings
  skills: [research, investigate, look into, compare options for, find out about, study the market for]
  inputs: {goal: string}
  outputs: {findings: findings}
  seconds: 900
  reliability: 0.95
- name: specify
  description: Work out the requirements and write a specification
  skills: [specify, gather requirements for, write a spec for, scope, plan]
  inputs: {goal: string, findings: {type: findings, required: false}}
  outputs: {specification: specification}
  seconds: 600
  reliability: 0.97
- name: design
  description: Design the architecture, the data model and the interface
  skills: [design, architect, sketch the interface of, draw mockups for]
  inputs: {specification: specification}
  outputs: {design: design}
  seconds: 1200
  reliability: 0.95
- name: build
  description: Build software by writing its code
  skills: [build, implement, develop, create, code, make, add, program]
  inputs: {specification: specification, design: {type: design, required: false}}
  outputs: {code: code}
  seconds: 3600
  reliability: 0.85
- name: fix
  description: Find the cause of a bug in existing code and fix it
  skills: [fix, debug, repair, fix the bug in, refactor, speed up]
  inputs: {goal: string}
  outputs: {code: code}
  seconds: 1800
  reliability: 0.8
- name: test
  description: Write tests for code and run them
  skills: [test, write tests for, verify, run the tests of]
  inputs: {code: code}
  outputs: {test_report: test_report}
  seconds: 1200
  reliability: 0.9
- name: review
  description: Review code for mistakes and style
  skills: [review, do a code review of, critique]
  inputs: {code: code}
  outputs: {review: review}
  seconds: 600
  reliability: 0.97
- name: audit
  description: Audit code for security vulnerabilities
  skills: [audit, check the security of, scan for vulnerabilities in, secure]
  inputs: {code: code}
  outputs: {audit: audit}
  seconds: 900
  reliability: 0.95
- name: document
  description: Write the documentation and user guide for code
  skills: [document, write docs for, write a user guide for]
  inputs: {code: code}
  outputs: {documentation: documentation}
  seconds: 900
  reliability: 0.97
- name: provision
  description: Set up the servers, cloud infrastructure and environment
  skills: [provision, set up servers for, prepare the infrastructure for]
  inputs: {goal: string}
  outputs: {environment: environment}
  seconds: 900
  reliability: 0.9
- name: deploy
  description: Deploy tested code to production
  skills: [deploy, release, ship, launch, roll out]
  inputs:
    code: code
    test_report: test_report
    environment: {type: environment, required: false}
    review: {type: review, required: false}
    audit: {type: audit, required: false}
  outputs: {deployment: deployment}
  seconds: 600
  reliability: 0.9
- name: monitor
  description: Set up monitoring and alerts for a deployment
  skills: [monitor, set up alerts for, watch the uptime of]
  inputs: {deployment: deployment}
  outputs: {alerts: alerts}
  seconds: 600
  reliability: 0.95
- name: collect
  description: Collect and clean data
  skills: [collect data on, gather data about, scrape data on, survey users about]
  inputs: {goal: string}
  outputs: {dataset: dataset}
  seconds: 1800
  reliability: 0.9
- name: analyse
  description: Analyse data with statistics
  skills: [analyse, analyze, find trends in, run statistics on, forecast]
  inputs: {dataset: dataset}
  outputs: {analysis: analysis}
  seconds: 1200
  reliability: 0.95
- name: chart
  description: Draw charts and graphs of data
  skills: [chart, plot, visualise, make charts of]
  inputs: {dataset: dataset}
  outputs: {charts: charts}
  seconds: 600
  reliability: 0.97
- name: write
  description: Write a report, an article or a summary
  skills: [write a report on, write an article about, summarise, draft a blog post on]
  inputs:
    goal: string
    findings: {type: findings, required: false}
    analysis: {type: analysis, required: false}
    charts: {type: charts, required: false}
  outputs: {article: article}
  seconds: 1200
  reliability: 0.97
- name: translate
  description: Translate writing into another language
  skills: [translate, localise, make a French translation of]
  inputs: {goal: string, article: {type: article, required: false}, documentation: {type: documentation, required: false}}
  outputs: {translation: translation}
  seconds: 600
  reliability: 0.97
- name: announce
  description: Announce news to the team or to customers
  skills: [announce, notify the team about, email customers about, tell users about]
  inputs: {goal: string, deployment: {type: deployment, required: false}, article: {type: article, required: false}}
  outputs: {announcement: announcement}
  seconds: 300
  reliability: 0.98
