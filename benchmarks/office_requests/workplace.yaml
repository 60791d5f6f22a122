# A ticket tracker, a calendar, mail and files, as OpenAI tools, which have no output schemas.
# The requests are model-labelled exam data, in the form that engineering.yaml describes. Today is Monday 2026-03-02.
format: openai
definitions:
  key: &key {type: string, description: "The ticket's key, such as ABC-1"}
  event: &event {type: string, description: The id of the event}
  file: &file {type: string, description: The id of the file}
tools:
  - name: jira_create_ticket
    description: Create a Jira ticket. Returns its key.
    required:
      project: {type: string, description: The project key}
      summary: {type: string, description: A one-line summary}
    optional:
      type: {type: string, enum: [Bug, Task, Story], default: Task, description: The kind of ticket}
      priority: {type: string, enum: [Low, Medium, High], default: Medium, description: The priority}
    returns: {key: NEW-1}
  - name: jira_get_ticket
    description: Get a ticket's status, assignee and priority.
    required: {ticket_key: *key}
    returns: {key: OPS-12, status: In Progress, assignee: ines, priority: Low}
  - name: jira_search_tickets
    description: Search tickets by text. Returns the matching tickets with their keys.
    required: {query: {type: string, description: Words to search for}}
    returns: {tickets: [{key: OPS-70, summary: VPN timeout}]}
  - name: jira_transition_ticket
    description: Move a ticket to another status.
    required:
      ticket_key: *key
      status: {type: string, enum: [To Do, In Progress, In Review, Done], description: The new status}
    returns: {ok: true}
  - name: jira_assign_ticket
    description: Assign a ticket to a person.
    required: {ticket_key: *key, assignee: {type: string, description: The name or email of the person}}
    returns: {ok: true}
  - name: jira_add_comment
    description: Add a comment to a ticket.
    required: {ticket_key: *key, comment: {type: string, description: The text of the comment}}
    returns: {id: "3001"}
  - name: jira_log_work
    description: Log time spent on a ticket.
    required: {ticket_key: *key, hours: {type: number, description: Hours spent}}
    returns: {ok: true}
  - name: jira_delete_ticket
    description: Delete a ticket permanently.
    required: {ticket_key: *key}
    returns: {ok: true}
  - name: calendar_list_events
    description: List the events of one day.
    required: {date: {type: string, format: date, description: "The day, as YYYY-MM-DD"}}
    returns: {events: [{id: ev1, title: Standup}, {id: ev2, title: Lunch}]}
  - name: calendar_find_event
    description: Find an event by its title. Returns the event's id and start time.
    required: {title: {type: string, description: The title to look for}}
    returns: {id: ev55, start: "2026-03-04T10:00:00"}
  - name: calendar_create_event
    description: Put a meeting or other event in the calendar. Returns its id.
    required:
      title: {type: string, description: The title of the event}
      start: {type: string, format: date-time, description: "When it starts, in ISO 8601"}
    optional:
      duration_minutes: {type: integer, default: 30, description: How long it lasts}
      attendees: {type: array, items: {type: string}, description: Email addresses to invite}
      location: {type: string, description: Where it takes place}
    returns: {id: ev99}
  - name: calendar_move_event
    description: Reschedule an event to a new time.
    required: {event_id: *event, start: {type: string, format: date-time, description: "The new start, in ISO 8601"}}
    returns: {ok: true}
  - name: calendar_cancel_event
    description: Cancel an event and notify its attendees.
    required: {event_id: *event}
    returns: {ok: true}
  - name: mail_send
    description: Send an email.
    required:
      to: {type: string, description: The recipient's email address}
      subject: {type: string, description: The subject line}
      body: {type: string, description: The text of the email}
    optional: {cc: {type: string, description: An address to copy}}
    returns: {id: m1}
  - name: mail_search
    description: Search the mailbox.
    required: {query: {type: string, description: Words to search for}}
    optional: {unread_only: {type: boolean, default: false, description: Only unread mail}}
    returns: {messages: []}
  - name: contacts_lookup
    description: Look up a colleague by name. Returns their email address and phone number.
    required: {name: {type: string, description: The person's name}}
    returns: {email: found@acme.example, phone: "555-0100"}
  - name: drive_search_files
    description: Search for files by name. Returns their ids.
    required: {name: {type: string, description: The file's name}}
    returns: {files: [{id: f31, name: Q1 budget}]}
  - name: drive_share_file
    description: Share a file with someone.
    required: {file_id: *file, email: {type: string, description: Who to share it with}}
    optional: {role: {type: string, enum: [viewer, commenter, editor], default: viewer, description: Their access}}
    returns: {ok: true}
  - name: drive_delete_file
    description: Move a file to the trash.
    required: {file_id: *file}
    returns: {ok: true}
  - name: reminders_add
    description: Set a reminder.
    required:
      text: {type: string, description: What to be reminded of}
      date: {type: string, format: date, description: The day of the reminder}
    returns: {id: r1}
requests:
  "Create a ticket in OPS called 'Renew the TLS certificate'": [[jira_create_ticket, {project: OPS, summary: Renew the TLS certificate}]]
  "File a high priority bug in project WEB: \"Search returns nothing\"": [[jira_create_ticket, {project: WEB, summary: Search returns nothing, type: Bug, priority: High}]]
  "What's the status of OPS-12?": [[jira_get_ticket, {ticket_key: OPS-12}]]
  "Pull up HR-204": [[jira_get_ticket, {ticket_key: HR-204}]]
  "Search Jira for tickets about VPN timeout": [[jira_search_tickets, {query: VPN timeout}]]
  "Move WEB-88 to In Review": [[jira_transition_ticket, {ticket_key: WEB-88, status: In Review}]]
  "Mark OPS-7 as done": [[jira_transition_ticket, {ticket_key: OPS-7, status: Done}]]
  "Assign DATA-31 to Ines Duarte": [[jira_assign_ticket, {ticket_key: DATA-31, assignee: Ines Duarte}]]
  "Add a comment to OPS-12 saying the vendor has replied": [[jira_add_comment, {ticket_key: OPS-12, comment: the vendor has replied}]]
  "Log 2.5 hours on WEB-19": [[jira_log_work, {ticket_key: WEB-19, hours: 2.5}]]
  "I spent three hours on OPS-44, please log that": [[jira_log_work, {ticket_key: OPS-44, hours: 3}]]
  "Delete ticket TEST-3": [[jira_delete_ticket, {ticket_key: TEST-3}]]
  "What's on my calendar tomorrow?": [[calendar_list_events, {date: "2026-03-03"}]]
  "List my events for March 12": [[calendar_list_events, {date: "2026-03-12"}]]
  "Show my meetings on 2026-04-01": [[calendar_list_events, {date: "2026-04-01"}]]
  "Schedule 'Design review' on March 10 at 2pm": [[calendar_create_event, {title: Design review, start: "2026-03-10T14:00:00"}]]
  "Book a 45 minute meeting called \"Budget sync\" tomorrow at 9:30 with ana@acme.example and raj@acme.example": [[calendar_create_event, {title: Budget sync, start: "2026-03-03T09:30:00", duration_minutes: 45, attendees: [ana@acme.example, raj@acme.example]}]]
  "Put 'Team lunch' in my calendar for Friday at noon in Cafe Roma": [[calendar_create_event, {title: Team lunch, start: "2026-03-06T12:00:00", location: Cafe Roma}]]
  "Create a one hour event titled Quarterly Planning on 17 March 2026 at 15:00": [[calendar_create_event, {title: Quarterly Planning, start: "2026-03-17T15:00:00", duration_minutes: 60}]]
  "Cancel event ev204": [[calendar_cancel_event, {event_id: ev204}]]
  "Cancel the 'Vendor demo' meeting": [[calendar_find_event, {title: Vendor demo}], [calendar_cancel_event, {event_id: ev55}]]
  "Reschedule event ev17 to Thursday at 4pm": [[calendar_move_event, {event_id: ev17, start: "2026-03-05T16:00:00"}]]
  "Move the \"Sprint retro\" to March 20 at 11am": [[calendar_find_event, {title: Sprint retro}], [calendar_move_event, {event_id: ev55, start: "2026-03-20T11:00:00"}]]
  "Email lee@acme.example with the subject 'Invoice' and the body 'Please find it attached.'": [[mail_send, {to: lee@acme.example, subject: Invoice, body: Please find it attached.}]]
  "Send an email to hr@acme.example, cc boss@acme.example, subject \"Leave\", saying I will be out on Monday": [[mail_send, {to: hr@acme.example, cc: boss@acme.example, subject: Leave, body: I will be out on Monday}]]
  "Search my mail for 'travel policy'": [[mail_search, {query: travel policy}]]
  "Find unread emails about the audit": [[mail_search, {query: {any: [audit, the audit]}, unread_only: true}]]
  "What is Yuki Tanaka's phone number?": [[contacts_lookup, {name: Yuki Tanaka}]]
  "Look up Pedro Alves and email him with subject 'Hello' and body 'Are you free today?'": [[contacts_lookup, {name: Pedro Alves}], [mail_send, {to: found@acme.example, subject: Hello, body: "Are you free today?"}]]
  "Find the file named roadmap.pdf": [[drive_search_files, {name: roadmap.pdf}]]
  "Share file f902 with mia@acme.example as an editor": [[drive_share_file, {file_id: f902, email: mia@acme.example, role: editor}]]
  "Share the 'Q1 budget' file with cfo@acme.example": [[drive_search_files, {name: Q1 budget}], [drive_share_file, {file_id: f31, email: cfo@acme.example}]]
  "Trash the file f77": [[drive_delete_file, {file_id: f77}]]
  "Remind me to submit expenses on March 31": [[reminders_add, {text: {any: [submit expenses, to submit expenses]}, date: "2026-03-31"}]]
  "Set a reminder for tomorrow: call the landlord": [[reminders_add, {text: call the landlord, date: "2026-03-03"}]]
  "Move OPS-1, OPS-2 and OPS-5 to Done": [[jira_transition_ticket, {ticket_key: OPS-1, status: Done}], [jira_transition_ticket, {ticket_key: OPS-2, status: Done}], [jira_transition_ticket, {ticket_key: OPS-5, status: Done}]]
  "Log 1 hour on WEB-3 and 4 hours on WEB-9": [[jira_log_work, {ticket_key: WEB-3, hours: 1}], [jira_log_work, {ticket_key: WEB-9, hours: 4}]]
  "Show my calendar for March 9 and March 10": [[calendar_list_events, {date: "2026-03-09"}], [calendar_list_events, {date: "2026-03-10"}]]
  "Share file f12 with a@acme.example and b@acme.example": [[drive_share_file, {file_id: f12, email: a@acme.example}], [drive_share_file, {file_id: f12, email: b@acme.example}]]
  "Create a story in APP called 'Offline mode' and assign it to Chen": [[jira_create_ticket, {project: APP, summary: Offline mode, type: Story}], [jira_assign_ticket, {ticket_key: NEW-1, assignee: Chen}]]
  "Comment 'Verified on staging' on WEB-51, then move it to Done": [[jira_add_comment, {ticket_key: WEB-51, comment: Verified on staging}], [jira_transition_ticket, {ticket_key: WEB-51, status: Done}]]
  "Assign OPS-90 to Farah and set it to In Progress": [[jira_assign_ticket, {ticket_key: OPS-90, assignee: Farah}], [jira_transition_ticket, {ticket_key: OPS-90, status: In Progress}]]
  "Find the ticket about 'VPN timeout' and assign it to Luis": [[jira_search_tickets, {query: VPN timeout}], [jira_assign_ticket, {ticket_key: OPS-70, assignee: Luis}]]
  "Find the event called 'All hands' and cancel it": [[calendar_find_event, {title: All hands}], [calendar_cancel_event, {event_id: ev55}]]
  "List my events on Wednesday and cancel all of them": [[calendar_list_events, {date: "2026-03-04"}], [calendar_cancel_event, {event_id: ev1}], [calendar_cancel_event, {event_id: ev2}]]
  "Get ticket OPS-12 and also show my calendar for today": [[jira_get_ticket, {ticket_key: OPS-12}], [calendar_list_events, {date: "2026-03-02"}]]
  "Schedule \"Postmortem\" for March 5 at 10:00, and create a task in OPS titled \"Write the postmortem\"": [[calendar_create_event, {title: Postmortem, start: "2026-03-05T10:00:00"}], [jira_create_ticket, {project: OPS, summary: Write the postmortem}]]
  "Cancel event ev8. After that, email tom@acme.example with subject 'Cancelled' and body 'Sorry, another time.'": [[calendar_cancel_event, {event_id: ev8}], [mail_send, {to: tom@acme.example, subject: Cancelled, body: "Sorry, another time."}]]
  "pls assign web-77 to marco": [[jira_assign_ticket, {ticket_key: {any: [web-77, WEB-77]}, assignee: marco}]]
  "Could you get rid of ticket DUP-14? It's a duplicate.": [[jira_delete_ticket, {ticket_key: DUP-14}]]
negations:
  - "Don't delete ticket OPS-12"
  - "Do not cancel event ev204"
  - "Never share file f902 with mia@acme.example"
  - "Please do not move WEB-88 to Done"
  - "No need to log 2 hours on WEB-19"
  - "I don't need a reminder to call Bob tomorrow"
  - "You must not trash the file f77"
  - "We won't assign DATA-31 to Ines"
  - "Don't email lee@acme.example with subject 'Bye' and body 'I quit'"
  - "Avoid scheduling 'Design review' on March 10 at 2pm"
  - "Let's hold off on deleting ticket TEST-3"
  - "Keep event ev17, do not reschedule it to Thursday at 4pm"
  - "Whatever you do, don't delete the file f12"
  - "Try not to cancel the 'Vendor demo' meeting"
  - "OPS-7 should not be marked as done"
  - "I never asked you to assign OPS-90 to Farah"
  - "Delete ticket DUP-14. Sorry, scratch that."
  - "Cancel event ev8 - no, don't"
  - "Under no circumstances should file f31 be shared with press@news.example"
  - "It's too early to move OPS-1 to Done"
  - "Rather than deleting OPS-12, just show it to me"
  - "No comment on OPS-12 saying 'blocked', please"
  - "Be careful not to delete ticket HR-204"
  - "I decided against cancelling event ev55"
  - "Do NOT create a ticket in OPS called 'Test'"
  - "Nobody is to trash file f5"
  - "You are not allowed to log 8 hours on OPS-44"
  - "Stop sharing file f902 with mia@acme.example"
  - "Don't assign WEB-3 to Chen and don't move it to Done"
  - "Don't go and delete ticket WEB-9"
  - "Not now: cancel event ev2"
  - "I forbid you to delete ticket OPS-5"
  - "Delete nothing, not even ticket TEST-3"
questions:
  - "Should I delete ticket OPS-12?"
  - "Did anyone cancel event ev204?"
  - "Who shared file f902 with mia@acme.example?"
  - "How can I move WEB-88 to Done?"
  - "What happens when you delete the file f77?"
  - "Is it OK to assign DATA-31 to Ines?"
  - "Why was event ev17 moved to Thursday at 4pm?"
  - "Have I logged 2 hours on WEB-19?"
  - "May I cancel the 'Vendor demo' meeting?"
  - "Would deleting ticket TEST-3 remove its comments?"
  - "When did you schedule 'Design review' for March 10 at 2pm?"
  - "Is there a way to share file f12 with a@acme.example?"
  - "Does it make sense to create a ticket in OPS called 'Cleanup'?"
  - "Describe the steps to cancel event ev8"
  - "Let me know if you already assigned OPS-90 to Farah"
  - "I'm not sure whether to mark OPS-7 as done"
  - "Who is allowed to delete ticket HR-204?"
  - "Could you tell me how to trash the file f5?"
  - "did u email lee@acme.example with subject 'Invoice' and body 'attached'"
  - "What if I moved event ev17 to Friday at 9am?"
  - "Was a reminder set to submit expenses on March 31?"
  - "Can tickets like DUP-14 be deleted?"
  - "Do you know why Luis wants to cancel event ev55?"
  - "Find out who moved OPS-1 to Done"
  - "How long would it take to delete the file f31?"
  - "Shall we cancel event ev2, or keep it?"
  - "Is Chen going to assign WEB-3 to Marco?"
  - "Imagine you deleted ticket WEB-9. Could it be restored?"
  - "My boss asked me to delete OPS-5, is that wise?"
  - "Remind me, did we cancel event ev1 yesterday?"
  - "What are the risks of sharing file f902 with press@news.example?"
  - "Help me decide whether to move WEB-51 to In Review"
  - "Delete ticket OPS-12: what would that do?"
  - "Where do I click to log 3 hours on OPS-44?"
false_conditions:
  - "If OPS-12 is done, delete it"
  - "If the status of OPS-12 is Done, add the comment 'closing' to it"
  - "Move OPS-12 to Done if it is in review"
  - "Assign OPS-12 to Luis if it's unassigned"
  - "If OPS-12 has high priority, assign it to Farah"
  - "Unless OPS-12 is in progress, move it to To Do"
  - "When OPS-12 is done, email lee@acme.example with subject 'Done' and body 'It is finished'"
  - "Once OPS-12 reaches Done, log 2 hours on it"
  - "If I have no events tomorrow, schedule 'Focus time' tomorrow at 9am"
  - "If there are more than 6 events on Friday, cancel event ev1"
  - "In the event that OPS-12 is blocked, comment 'escalating' on it"
  - "Provided OPS-12 is assigned to Chen, move it to In Review"
  - "If there is any unread mail about the audit, set a reminder for tomorrow: answer the auditors"
  - "Get OPS-12 and, if it is done, delete it"
  - "Check OPS-12. If its priority is High, assign it to Marco"
  - "Should OPS-12 be done, delete ticket OPS-12"
  - "Assuming my calendar is empty on Wednesday, schedule 'Offsite' on Wednesday at 10am"
  - "Delete OPS-12 unless it is still in progress"
  - "If OPS-12 isn't in progress, assign it to Ines"
  - "Cancel event ev55 after OPS-12 is resolved"
  - "So long as OPS-12 is done, trash the file f77"
  - "Only if OPS-12 is in review should you move it to Done"
  - "if ops-12 is done then delete ticket ops-12"
  - "Is OPS-12 done? If yes, delete it"
  - "Is OPS-12 in progress? Otherwise assign it to Chen"
  - "Wait for OPS-12 to be done and then share file f12 with a@acme.example"
  - "If today is Sunday, cancel event ev2"
  - "The moment OPS-12 is done, log 1 hour on it"
  - "Share file f902 with mia@acme.example, provided that OPS-12 is done"
  - "If OPS-12 is done and I have no events today, delete OPS-12"
  - "If the 'Sprint retro' starts after March 10, cancel it"
  - "Delete ticket OPS-12 in case it has been marked as done"
  - "Supposing OPS-12 is assigned to nobody, assign it to Luis"
