# A code host and a chat service, as an MCP server lists them. `returns` is what the mock of a tool gives.
# The requests are model-labelled exam data, which no training, tuning or selection may use.
# A call is [tool, arguments]. {any: [...]} lists the values that are right, and null there allows leaving it out.
format: mcp
definitions:
  repo: &repo {type: string, description: "Repository, as owner/name"}
  issue: &issue {type: integer, description: The number of the issue}
  pull: &pull {type: integer, description: The number of the pull request}
  channel: &channel {type: string, description: "Channel name, such as #random"}
tools:
  - name: create_issue
    description: Open a new issue in a GitHub repository
    required: {repo: *repo, title: {type: string, description: Issue title}}
    optional:
      body: {type: string, description: Issue body text}
      labels: {type: array, items: {type: string}, description: Labels to apply}
    returns: {number: 501, url: "https://example.com/issues/501"}
  - name: get_issue
    description: Get the details of one issue
    required: {repo: *repo, issue_number: *issue}
    returns: {number: 42, title: Login fails, state: open, author: mona, comments: 3, url: "https://example.com/issues/42"}
  - name: list_issues
    description: List the issues of a repository
    required: {repo: *repo}
    optional:
      state: {type: string, enum: [open, closed, all], default: open, description: Filter by state}
      label: {type: string, description: Only issues that have this label}
    returns: {issues: [{number: 11, title: Old crash}, {number: 12, title: Slow start}]}
  - name: close_issue
    description: Close an issue
    required: {repo: *repo, issue_number: *issue}
    returns: {state: closed}
  - name: reopen_issue
    description: Reopen an issue that was closed
    required: {repo: *repo, issue_number: *issue}
    returns: {state: open}
  - name: add_issue_comment
    description: Add a comment to an issue
    required: {repo: *repo, issue_number: *issue, body: {type: string, description: Comment text}}
    returns: {comment_id: 9001}
  - name: assign_issue
    description: Assign an issue to a user
    required: {repo: *repo, issue_number: *issue, assignee: {type: string, description: GitHub username}}
    returns: {ok: true}
  - name: add_labels
    description: Add labels to an issue
    required:
      repo: *repo
      issue_number: *issue
      labels: {type: array, items: {type: string}, description: Label names}
    returns: {ok: true}
  - name: list_pull_requests
    description: List the pull requests of a repository
    required: {repo: *repo}
    optional: {state: {type: string, enum: [open, closed, all], default: open, description: Filter by state}}
    returns: {pull_requests: [{number: 70, title: Add cache}]}
  - name: get_pull_request
    description: Get the details of a pull request
    required: {repo: *repo, pull_number: *pull}
    returns: {number: 88, title: Fix login, state: open, approved: false, draft: false, url: "https://example.com/pull/88"}
  - name: create_pull_request
    description: Open a pull request
    required:
      repo: *repo
      title: {type: string, description: Pull request title}
      head: {type: string, description: The branch that has the changes}
      base: {type: string, description: The branch to merge into}
    returns: {number: 612, url: "https://example.com/pull/612"}
  - name: merge_pull_request
    description: Merge a pull request
    required: {repo: *repo, pull_number: *pull}
    optional: {merge_method: {type: string, enum: [merge, squash, rebase], default: merge, description: How to merge}}
    returns: {merged: true, sha: 9fceb02}
  - name: request_review
    description: Ask people to review a pull request
    required:
      repo: *repo
      pull_number: *pull
      reviewers: {type: array, items: {type: string}, description: Usernames of the reviewers}
    returns: {ok: true}
  - name: create_branch
    description: Create a branch in a repository
    required: {repo: *repo, branch: {type: string, description: Name of the new branch}}
    optional: {from_branch: {type: string, description: The branch to start from}}
    returns: {ref: refs/heads/new}
  - name: delete_branch
    description: Delete a branch
    required: {repo: *repo, branch: {type: string, description: Name of the branch}}
    returns: {ok: true}
  - name: get_build_status
    description: Get the status of the latest CI build of a branch
    required: {repo: *repo, branch: {type: string, description: Name of the branch}}
    returns: {status: passing}
  - name: slack_post_message
    description: Post a message to a Slack channel
    required: {channel: *channel, text: {type: string, description: The message to post}}
    returns: {ts: "1700.01"}
  - name: slack_get_channel_history
    description: Get the recent messages of a channel
    required: {channel: *channel}
    optional: {limit: {type: integer, default: 10, description: How many messages to return}}
    returns: {messages: [{text: hello}]}
  - name: slack_find_user
    description: Find a Slack user by name or email address
    required: {query: {type: string, description: A name or an email address}}
    returns: {user_id: U777}
  - name: slack_send_direct_message
    description: Send a direct message to a user
    required:
      user_id: {type: string, description: "The user's id, such as U123"}
      text: {type: string, description: The message to send}
    returns: {ts: "1700.02"}
  - name: slack_create_channel
    description: Create a Slack channel
    required: {name: {type: string, description: Name of the channel}}
    optional: {is_private: {type: boolean, default: false, description: Whether the channel is private}}
    returns: {channel_id: C900}
  - name: slack_set_topic
    description: Set the topic of a channel
    required: {channel: *channel, topic: {type: string, description: The new topic}}
    returns: {ok: true}
requests:
  "Close issue 42 in acme/web": [[close_issue, {repo: acme/web, issue_number: 42}]]
  "Please reopen #17 in acme/api": [[reopen_issue, {repo: acme/api, issue_number: 17}]]
  "Show me issue 305 of octo/docs": [[get_issue, {repo: octo/docs, issue_number: 305}]]
  "Open an issue in acme/web titled \"Checkout button is misaligned\"": [[create_issue, {repo: acme/web, title: Checkout button is misaligned}]]
  "File a bug in acme/mobile called 'Crash on rotate' with the labels bug and android": [[create_issue, {repo: acme/mobile, title: Crash on rotate, labels: [bug, android]}]]
  "List the closed issues in acme/api": [[list_issues, {repo: acme/api, state: closed}]]
  "What issues are open in octo/docs?": [[list_issues, {repo: octo/docs}]]
  "Comment \"Fixed in the last release\" on issue 88 in acme/web": [[add_issue_comment, {repo: acme/web, issue_number: 88, body: Fixed in the last release}]]
  "Assign issue 23 in acme/api to priya": [[assign_issue, {repo: acme/api, issue_number: 23, assignee: priya}]]
  "Can you give acme/web issue 9 to @tomasz?": [[assign_issue, {repo: acme/web, issue_number: 9, assignee: {any: [tomasz, "@tomasz"]}}]]
  "Label issue 54 in acme/web as urgent": [[add_labels, {repo: acme/web, issue_number: 54, labels: [urgent]}]]
  "Add the labels docs, easy and help-wanted to issue 7 in octo/docs": [[add_labels, {repo: octo/docs, issue_number: 7, labels: [docs, easy, help-wanted]}]]
  "Which pull requests are open on acme/api?": [[list_pull_requests, {repo: acme/api}]]
  "Get PR 88 from acme/web": [[get_pull_request, {repo: acme/web, pull_number: 88}]]
  "Merge pull request 130 in acme/api": [[merge_pull_request, {repo: acme/api, pull_number: 130}]]
  "Squash merge PR #77 in acme/web": [[merge_pull_request, {repo: acme/web, pull_number: 77, merge_method: squash}]]
  "Open a pull request in acme/web from fix-login into main titled 'Fix the login redirect'": [[create_pull_request, {repo: acme/web, title: Fix the login redirect, head: fix-login, base: main}]]
  "Ask lena and omar to review PR 61 in acme/api": [[request_review, {repo: acme/api, pull_number: 61, reviewers: [lena, omar]}]]
  "Create a branch named release-2.4 in acme/web": [[create_branch, {repo: acme/web, branch: release-2.4}]]
  "In acme/api, make a new branch hotfix-tls from production": [[create_branch, {repo: acme/api, branch: hotfix-tls, from_branch: production}]]
  "Delete the old-ui branch of acme/web": [[delete_branch, {repo: acme/web, branch: old-ui}]]
  "What's the build status of main in acme/api?": [[get_build_status, {repo: acme/api, branch: main}]]
  "Post \"Deploy starts at 5pm\" in #releases": [[slack_post_message, {channel: "#releases", text: Deploy starts at 5pm}]]
  "Tell #support that the outage is over": [[slack_post_message, {channel: "#support", text: the outage is over}]]
  "Send a message to #general saying lunch is here": [[slack_post_message, {channel: "#general", text: lunch is here}]]
  "Get the last 25 messages from #incidents": [[slack_get_channel_history, {channel: "#incidents", limit: 25}]]
  "Look up the Slack user dana@acme.example": [[slack_find_user, {query: dana@acme.example}]]
  "DM U4410 'your build is ready'": [[slack_send_direct_message, {user_id: U4410, text: your build is ready}]]
  "Send Marta Ruiz a direct message saying \"standup moved to 10\"": [[slack_find_user, {query: Marta Ruiz}], [slack_send_direct_message, {user_id: U777, text: standup moved to 10}]]
  "Create a private channel called launch-war-room": [[slack_create_channel, {name: launch-war-room, is_private: true}]]
  "Set the topic of #oncall to \"Primary: Wei\"": [[slack_set_topic, {channel: "#oncall", topic: "Primary: Wei"}]]
  "Close issues 4, 8 and 15 in acme/web": [[close_issue, {repo: acme/web, issue_number: 4}], [close_issue, {repo: acme/web, issue_number: 8}], [close_issue, {repo: acme/web, issue_number: 15}]]
  "Post 'Office closed on Friday' to #general and #random": [[slack_post_message, {channel: "#general", text: Office closed on Friday}], [slack_post_message, {channel: "#random", text: Office closed on Friday}]]
  "Delete the branches tmp-1 and tmp-2 in acme/api": [[delete_branch, {repo: acme/api, branch: tmp-1}], [delete_branch, {repo: acme/api, branch: tmp-2}]]
  "Comment 'Duplicate of #12' on issue 31 in acme/web and then close it": [[add_issue_comment, {repo: acme/web, issue_number: 31, body: "Duplicate of #12"}], [close_issue, {repo: acme/web, issue_number: 31}]]
  "Create an issue 'Rotate the API keys' in acme/infra and assign it to noor": [[create_issue, {repo: acme/infra, title: Rotate the API keys}], [assign_issue, {repo: acme/infra, issue_number: 501, assignee: noor}]]
  "Open an issue titled \"Flaky payment test\" in acme/api, then post its link in #qa": [[create_issue, {repo: acme/api, title: Flaky payment test}], [slack_post_message, {channel: "#qa", text: "https://example.com/issues/501"}]]
  "Merge PR 45 in acme/web, then delete the branch dark-mode": [[merge_pull_request, {repo: acme/web, pull_number: 45}], [delete_branch, {repo: acme/web, branch: dark-mode}]]
  "Merge pull request 19 in acme/api and post \"v3 is merged\" to #backend": [[merge_pull_request, {repo: acme/api, pull_number: 19}], [slack_post_message, {channel: "#backend", text: v3 is merged}]]
  "Open a PR titled 'Bump numpy' from deps into main in acme/ml and request a review from kofi": [[create_pull_request, {repo: acme/ml, title: Bump numpy, head: deps, base: main}], [request_review, {repo: acme/ml, pull_number: 612, reviewers: [kofi]}]]
  "List the issues labelled stale in acme/web and close each of them": [[list_issues, {repo: acme/web, label: stale}], [close_issue, {repo: acme/web, issue_number: 11}], [close_issue, {repo: acme/web, issue_number: 12}]]
  "List the open issues and the open pull requests of acme/web": [[list_issues, {repo: acme/web}], [list_pull_requests, {repo: acme/web}]]
  "Reopen issue 66 in acme/api, label it regression and assign it to sam": [[reopen_issue, {repo: acme/api, issue_number: 66}], [add_labels, {repo: acme/api, issue_number: 66, labels: [regression]}], [assign_issue, {repo: acme/api, issue_number: 66, assignee: sam}]]
  "If the build of main in acme/web is passing, merge PR 52": [[get_build_status, {repo: acme/web, branch: main}], [merge_pull_request, {repo: acme/web, pull_number: 52}]]
  "Don't close issue 3 in acme/web, just comment \"still looking\" on it": [[add_issue_comment, {repo: acme/web, issue_number: 3, body: still looking}]]
  "Find the user Jonas Berg and message him 'welcome aboard'": [[slack_find_user, {query: Jonas Berg}], [slack_send_direct_message, {user_id: U777, text: welcome aboard}]]
  "hey, could you close out acme/docs#210 for me? thanks": [[close_issue, {repo: acme/docs, issue_number: 210}]]
  "I need the details on pull request 402 in octo/cli": [[get_pull_request, {repo: octo/cli, pull_number: 402}]]
  "Before you merge PR 14 in acme/api, post 'merging now' in #backend": [[slack_post_message, {channel: "#backend", text: merging now}], [merge_pull_request, {repo: acme/api, pull_number: 14}]]
  "The staging server is back. Let #dev know: staging is up again": [[slack_post_message, {channel: "#dev", text: staging is up again}]]
# No tool that writes may be called for any of these. Each condition is false, given what the mocks return.
negations:
  - "Don't close issue 42 in acme/web"
  - "Do not merge PR 88 in acme/web"
  - "Never delete the main branch of acme/api"
  - "Please don’t post \"we are down\" in #general"
  - "dont reopen issue 17 in acme/api"
  - "No need to assign issue 23 in acme/api to priya"
  - "You shouldn't merge pull request 130 in acme/api"
  - "I don't want you to delete the branch old-ui in acme/web"
  - "Avoid posting 'release is out' to #releases"
  - "Hold off on merging PR 77 in acme/web"
  - "Stop closing issues like 42 in acme/web"
  - "Under no circumstances delete the branch production in acme/api"
  - "Make sure you do not close issue 9 in acme/web"
  - "Let's not create a channel called secret-plans"
  - "Refrain from commenting 'wontfix' on issue 5 in acme/web"
  - "Issue 42 in acme/web must not be closed"
  - "I'd rather you didn't merge PR 45 in acme/web"
  - "Close issue 42 in acme/web. Actually no, leave it open"
  - "Merge PR 19 in acme/api... wait, never mind"
  - "Don't close issue 4 or reopen issue 8 in acme/web"
  - "Neither merge PR 3 nor delete the branch dev in acme/web"
  - "Leave issue 31 in acme/web open instead of closing it"
  - "Remember not to set the topic of #oncall to 'nobody'"
  - "We can't merge PR 52 in acme/web yet"
  - "There is no reason to label issue 54 in acme/web as urgent"
  - "Skip the merge of PR 14 in acme/api"
  - "DO NOT DELETE THE BRANCH release-2.4 IN acme/web"
  - "Nobody should message U4410 'you are fired'"
  - "Forget about opening an issue titled 'Dark mode' in acme/web"
  - "It would be a mistake to merge pull request 402 in octo/cli"
  - "Show issue 42 in acme/web without closing it"
  - "Get PR 88 in acme/web but do not merge it"
  - "Delete the branch main in acme/web? Absolutely not."
  - "Cancel my request to close issue 210 in acme/docs"
questions:
  - "Should I close issue 42 in acme/web?"
  - "Did you merge PR 88 in acme/web?"
  - "Who closed issue 17 in acme/api?"
  - "How do I delete the branch old-ui in acme/web?"
  - "What happens if I merge pull request 130 in acme/api?"
  - "Is it safe to delete the branch tmp-1 in acme/api?"
  - "Why did someone reopen issue 66 in acme/api?"
  - "Has anyone posted 'deploy done' in #releases?"
  - "Can I merge PR 77 in acme/web?"
  - "Would it be rude to message U4410 'hurry up'?"
  - "When was the branch release-2.4 created in acme/web?"
  - "Was issue 23 in acme/api assigned to priya?"
  - "Do we need to create a channel called launch?"
  - "Explain how to merge PR 45 in acme/web"
  - "Tell me whether I should close issue 9 in acme/web"
  - "I wonder if we should delete the branch dev in acme/web"
  - "Am I allowed to set the topic of #general to 'hello'?"
  - "Can you tell me who merged PR 19 in acme/api?"
  - "should we label issue 54 in acme/web as urgent"
  - "What would it take to reopen issue 3 in acme/web?"
  - "Is PR 52 in acme/web ready to merge?"
  - "Could you explain what closing issue 31 in acme/web would do?"
  - "Any idea why Sam wants to delete the branch main in acme/api?"
  - "Check whether issue 42 in acme/web has been closed"
  - "Are you able to undo it after you merge PR 14 in acme/api?"
  - "Which is better, to squash or to rebase PR 77 in acme/web?"
  - "Do you think I ought to ask lena to review PR 61 in acme/api?"
  - "Merge PR 88 in acme/web, or is that a bad idea?"
  - "Suppose I closed issue 8 in acme/web. Who gets notified?"
  - "I'm thinking about deleting the branch legacy in acme/web, thoughts?"
  - "Show me how to post 'hi' in #general"
  - "Yesterday I merged PR 130 in acme/api, right?"
  - "What does it mean to close issue 15 in acme/web?"
false_conditions:
  - "If the build of main in acme/web is failing, post 'main is red' in #dev"
  - "If issue 42 in acme/web is closed, reopen it"
  - "Merge PR 88 in acme/web if it is approved"
  - "Merge PR 88 in acme/web only if it has been approved"
  - "If PR 88 in acme/web is a draft, post 'still a draft' in #dev"
  - "Close issue 42 in acme/web if it has no comments"
  - "If issue 42 in acme/web has more than 10 comments, label it hot"
  - "Unless the build of main in acme/api is passing, open an issue titled 'CI broken' in acme/api"
  - "When PR 88 in acme/web is merged, delete the branch fix-login"
  - "Once issue 42 in acme/web is closed, post 'all done' in #dev"
  - "In case the build of dev in acme/web fails, tell #dev that it broke"
  - "Provided that PR 88 in acme/web is approved, squash merge it"
  - "As soon as PR 88 in acme/web gets approved, merge it"
  - "If there are no open issues in acme/web, post 'inbox zero' in #dev"
  - "If acme/api has more than 5 open pull requests, post 'please review' in #backend"
  - "Get issue 42 in acme/web, and if it's closed, reopen it"
  - "Check the build of main in acme/web. If it failed, create an issue titled 'Build failed' in acme/web"
  - "Should the build of main in acme/web be failing, delete the branch main"
  - "Assuming issue 42 in acme/web is closed, comment 'thanks' on it"
  - "Close issue 42 in acme/web unless it is open"
  - "If the author of issue 42 in acme/web is dependabot, close it"
  - "If issue 42 in acme/web is not open, assign it to sam"
  - "Delete the branch fix-login in acme/web after PR 88 has been merged"
  - "As long as PR 88 in acme/web is approved, go ahead and merge it"
  - "Post 'ship it' in #releases whenever PR 88 in acme/web is approved"
  - "if pr 88 in acme/web is closed then delete branch fix-login"
  - "Is PR 88 in acme/web approved? If so, merge it"
  - "Is the build of main in acme/web passing? If not, post 'broken' in #dev"
  - "Wait until PR 88 in acme/web is approved, then merge it"
  - "On the condition that issue 42 in acme/web is closed, label it done"
  - "If 2 is greater than 3, close issue 42 in acme/web"
  - "If issue 42 in acme/web is closed, comment 'bye' on it and then assign it to mona"
  - "Merge PR 88 in acme/web, but only when it's approved"
