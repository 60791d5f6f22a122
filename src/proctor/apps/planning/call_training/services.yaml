# The material from which services, and requests for them, are generated. All of it is model-written.
# A|B lists alternatives. {noun} is the kind of thing that a tool is about, and {it} is how a request names one.
nouns:
  train: >-
    invoice|support case|customer|shipment|sales lead|expense claim|survey|subscription|blog post|order|library loan|
    insurance claim|backup job|coupon|timesheet|leave request|photo|parking permit|recipe|contract|lab sample|purchase order|
    DNS record|gift card|server|device|booking|reservation|deal|campaign|article|product|incident|alert|dashboard|report|
    course|lesson|patient visit|vehicle|delivery|payment|quote|job posting|candidate|note|card|todo|video|form|container|webhook|appointment|page
  validation: warranty|donation|grant|lease|listing|inspection|sensor|badge|itinerary|prescription|auction|work order|voucher|exhibit
groups: folder|board|collection|list|queue|bundle|cart|pipeline
words: >-
  harbour|orbit|maple|engine|velvet|signal|garden|ledger|copper|winter|falcon|kernel|bridge|lantern|river|payroll|cache|mirror|summit|anchor|
  gateway|meadow|ticket|pixel|canyon|studio|vendor|thunder|basket|worker|frontend|metrics|island|rocket|shadow|paper|market|window|forest|
  database|memory|timeout|invoice|layout|sunrise|planet|marble|tunnel|border|camera|budget|hotel|traffic|storage|login|policy|ocean|coffee
prefixes: acme|crm|erp|hub|desk|cloud|shop|notes
values:
  title: >-
    Spring launch|Broken handle on the side door|Q3 review|Update the price list|Welcome pack|Printer is out of toner|Move to the new office|
    Renewal for Globex|Night shift rota|Wrong size delivered|Onboarding|Annual audit|Fix the leaking tap|Summer sale|Missing receipt|Plan B|
    Water the plants|Golden Gate|The Long Road|Northern Lights|Quiet Storm|Atlas|Big Sky|Board Meeting Notes|Slow checkout on mobile|Year End|Check in with the supplier|Blue Heron|Migration phase 2|Add dark theme
  sentence: >-
    the parts have arrived|we are running ten minutes late|thanks for the quick reply|this is on hold until June|please call me back|
    Looks good to me|the doors open at 8|I have signed it|Needs a second look|see you at the station|Approved by finance|
    the customer wants a refund|All clear|waiting for the courier|it will not be ready today|good morning|Back in 5 minutes|can we talk later
  topic: late fees|solar panels|password reset|refunds|broken glass|tax|holiday pay|data retention|the merger|onboarding|winter tyres|GDPR
  person: >-
    Amara|Tobias Lind|Hana Sato|Diego|Olga Petrova|Kwame|Li Wei|Fatima Khan|George|Elena Rossi|Ravi|Nora Quinn|Ben|Sofia Mendes|Anders
  login: amara|tlind|hana.s|diego|olga_p|kwame|liwei|fatima|george|ravi22|nora|ben|zoe|max|@amara|@diego|@ravi
  email: amara@example.com|t.lind@mail.example|billing@globex.example|hana@sato.example|ops@example.org|ben99@example.net|zoe@example.com
  phone: +15550142|555-0177|+4420755501|0415550199
  tag: vip|overdue|blocked|new|priority|export|q3|follow-up|legal|needs-info|hardware|draft|finance|internal|retail
  room: "#sales|#floor-2|#announcements|#design|#ops-alerts|#kitchen|#hiring|#all-staff|#billing"
  slug: north/retail|globex/store|eu-west|team-blue|initech/billing|main-site|lab/alpha|prod-1|hooli/app|staging
  code: FIN|MKT|LAB|EU|CORE|SHOP|INT
  word: nightly|summer-promo|v2-draft|sandbox|legacy|blue|export-2024|stable|trial|alpha-1|master|backup_old
  place: Madrid|Cairo|San Diego|Osaka|Lima|Cape Town|Denver|Lisbon|Room 4|the main hall|New York|Harbour House|Oslo|Building C|the lobby
  path: notes.txt|reports/q3.pdf|/tmp/out.csv|logo.png|data/sales.xlsx|README.md
choices:
  status: [New|Waiting|On Hold|Finished, pending|paid|shipped|refunded, draft|published|archived, active|paused|ended, backlog|doing|ready for test|complete]
  level: [low|normal|high|urgent, Minor|Major|Critical, small|medium|large]
  kind: [Question|Problem|Request, standard|express|overnight, personal|business, pdf|csv|html]
  role: [reader|writer|owner, guest|member|admin, view|edit]
# A parameter has names, descriptions, a kind of value, and the phrases that state it, in which {} is the value.
parameters:
  title: [title|name|subject|summary|headline, "The {noun}'s title|Name of the {noun}|A short summary|", title, "called {}|titled {}|named {}|with the title {}|with {name} {}"]
  new_title: [title|new_name|name, "The new name|New title of the {noun}", title, "to {}"]
  notes: [description|notes|body|details, "A longer description|Free text|", sentence, "with the {name} {}|with {name} {}|and the {name} {}"]
  text: [text|message|body|content|comment|note, "The text|What to write|The content of the message|", sentence, "{}"]
  subject: [subject|title|heading, "The subject|", title, "with {name} {}|with the {name} {}|{name} {}"]
  query: [query|q|text|keywords|search|term|name, "What to search for|Search terms|Text to match|", topic, "about {}|matching {}|that mention {}|for {}|containing {}"]
  tags: [tags|labels|categories|keywords, "Tags to attach|The {name}|", "tag*", "with the {name} {}|with {name} {}|tagged {}"]
  tag: [tag|label|category, "Only those with this {name}|Filter by {name}", tag, "with the {name} {}|tagged {}|in the {name} {}|with {name} {}"]
  state: [state|status, "Filter by {name}|The {name} to show|", status, "that are {}|with {name} {}|<{}"]
  status: [status|state|stage, "The new {name}|Target {name}|", status, "{}"]
  level: [priority|severity|size, "How important it is|The {name}|", level, "with {} {name}|with {name} {}|<{} {name}|<{}"]
  kind: [type|kind|format|mode, "The {name} to use|", kind, "as {}|with {name} {}|<{}"]
  role: [role|access|permission, "The level of access|", role, "as {}|as a {}|with {} access"]
  date: [due_date|date|deadline|day|due, "The date|When it is due|Date in YYYY-MM-DD format", date, "for {}|on {}|due {}|by {}"]
  day: [date|day|on, "The day to show|Date in YYYY-MM-DD format", date, "for {}|on {}|from {}"]
  moment: [start|start_time|when|starts_at|time, "When it begins|Start as an ISO 8601 timestamp|", moment, "for {}|on {}|{}"]
  minutes: [duration|minutes|length_minutes, "Length in minutes|How many minutes it takes", minutes, "for {}|lasting {}|<{}"]
  amount: [amount|total|price|value, "The amount|Amount in dollars|", amount, "for ${}|of {}|worth {} dollars|with {name} {}"]
  quantity: [quantity|count|units|points, "How many|", count, "{}"]
  limit: [limit|max_results|count|per_page|top, "The most results to return|Page size|How many to show", count, "<last {}|<top {}|<first {}|<{}|, at most {}"]
  page: [page|offset|cursor_page, "The page of results|", count, "on page {}"]
  place: [location|venue|place, "Where it is|", place, "in {}|at {}"]
  private: [private|is_private|hidden|confidential|urgent|recurring, "Whether it is {flag}|Make it {flag}|", flag, "<{flag}|as {flag}|marked {flag}"]
  only: [unpaid_only|only_starred|archived|flagged_only|overdue, "Show only {flag} ones|", flag, "<{flag}|that are {flag}"]
  owner: [owner|assignee|user|agent|responsible, "The username|Who is responsible|Name of the person|", person|login, "{}"]
  people: [watchers|approvers|users|members, "The people's usernames|", "login*|person*", "{}"]
  guests: [guests|invitees|participants|emails, "Email addresses of the {name}|", "email*", "with {}|inviting {}"]
  email: [email|to|recipient|address, "An email address|The recipient's email address", email, "{}"]
  copy: [cc|bcc|reply_to, "An email address to {name}|", email, "{name} {}|with {name} {}"]
  phone: [phone|to|phone_number, "The phone number|Mobile number to text", phone, "{}"]
  room: [room|channel|stream|group, "The {name}, such as #lobby|Name of the {name}|", room, "{}"]
  city: [city|location|place, "The city|Name of the place|", place, "in {}|for {}"]
  who: [name|query|full_name, "The person's name|A name or an email to look for|", person, "{}"]
  word: [name|slug|key_name|variant, "Its name|The name of the {noun}|", word, "{}"]
  source: [source|from|origin|from_name, "Where it comes from|The one to copy from|", word|path, "from {}"]
  target: [target|to|destination|dest, "Where it goes|The one to write into|", word|path, "to {}|into {}"]
  path: [path|file|filename, "Path of the file|", path, "{}"]
  space: [workspace|account|site|org|tenant, "The {name}|The {name}, as group/name|", slug, "in {}|on {}|of {}|from {}|in the {} {name}|in {name} {}"]
  unit: [department|team|division, "The {name} code|The key of the {name}", code, "in {}|in {name} {}|for {}"]
# An operation has verbs for its name, descriptions, required and optional parameters, and phrasings.
# In a phrasing, {@} is where an adjective may go. `id` is the thing's own id, and `gives` is what the result holds.
operations:
  create:
    verbs: create|add|new|open
    about: Create a new {noun}|Add a {noun}|Creates a {noun}|Open a new {noun}
    required: title
    optional: notes|tags|level|kind|date|amount|private
    gives: one
    say: "create a {@}{noun} {title}|add a new {@}{noun} {title}|make a {@}{noun} {title}|open a {@}{noun} {title}|set up a {@}{noun} {title}|raise a {@}{noun} {title}|create a {@}{noun} {=title}|new {@}{noun} {title}|add a {@}{noun}: {=title}|file a {@}{noun} {title}"
  schedule:
    verbs: schedule|book|create
    about: Schedule a {noun}|Book a {noun} at a given time
    required: title|moment
    optional: minutes|guests|place
    gives: one
    say: "schedule a {@}{noun} {title} {moment}|book {=title} {moment}|arrange a {@}{noun} {title} {moment}|set up {=title} {moment}|put {=title} {moment}"
  make_named:
    verbs: create|make|provision
    about: Create a {noun} with a name|Provision a {noun}
    required: word
    optional: source|private
    gives: one
    say: "create a {@}{noun} named {word}|make a new {@}{noun} {word}|add a {@}{noun} called {word}|create the {@}{noun} {word}"
  drop_named:
    verbs: delete|drop|destroy
    about: Delete a {noun} by name|Drop a {noun}
    required: word
    say: "delete the {noun} {word}|remove the {word} {noun}|drop {noun} {word}|delete {word}"
  health:
    verbs: get_{}_status|check_{}_health|get_{}_state
    about: Get the current status of a {noun}|Report whether a {noun} is healthy
    required: word
    gives: one
    say: "what's the status of {word}|check the {noun} {word}|is the {word} {noun} healthy|get the status of {noun} {word}"
    test: "the {noun} {word} is down|the status of {word} is red|the {word} {noun} is failing"
  get:
    verbs: get|fetch|read|describe|get_{}_details
    about: Get one {noun}|Get the details of a {noun}|Retrieve a {noun} with its status and owner
    required: id
    gives: one
    say: "get {it}|show me {it}|look at {it}|fetch the details of {it}|what is the status of {it}|pull up {it}|who owns {it}|I need the details of {it}|check {it}|view {it}|tell me about {it}"
    test: "{it} is finished|{it} has been approved|{it} is still pending|the status of {it} is paid|{it} is not active|{it} has more than 3 notes"
  list:
    verbs: list_{}s|get_{}s|list_{}s|get_all_{}s
    about: List {noun}s|List all the {noun}s|Get the user's {noun}s
    optional: state|tag|limit|page|only
    gives: many
    say: "list the {@}{noun}s|show my {@}{noun}s|show me all {@}{noun}s|which {@}{noun}s are there|get the {@}{noun}s|what {@}{noun}s do we have|give me the {@}{noun}s"
    test: "there are no {noun}s|there are more than 20 {noun}s|we have any {noun}s"
  agenda:
    verbs: list_{}s_by_date|get_daily_{}s
    about: List the {noun}s of a day|Get the {noun}s on a date
    required: day
    gives: many
    say: "list the {noun}s {day}|what {noun}s do I have {day}|show my {noun}s {day}|what's planned {day}"
  search:
    verbs: search_{}s|find_{}|find_{}s|lookup
    about: Search {noun}s by text|Find a {noun} by its name|Search for {noun}s
    required: query
    optional: limit|only
    gives: many
    say: "search {@}{noun}s {query}|find {@}{noun}s {query}|look for the {@}{noun} {query}|search for {=query}|find the {@}{noun} called {=query}|are there {@}{noun}s {query}"
  delete:
    verbs: delete|remove
    about: Delete a {noun}|Permanently remove a {noun}
    required: id
    say: "delete {it}|remove {it}|get rid of {it}|erase {it}|trash {it}|drop {it}"
  finish:
    verbs: cancel|archive|approve|publish|pause|lock|resolve|reject|submit|restart|close|refund
    about: "{verb} a {noun}|{verb} the given {noun}"
    required: id
    optional: kind
    say: "{verb} {it}|{verb} {it}|go ahead and {verb} {it}"
  undo:
    verbs: restore|unarchive|unpublish|resume|unlock|reactivate|renew|duplicate|escalate|export
    about: "{verb} a {noun}|{verb} a {noun} that exists"
    required: id
    say: "{verb} {it}"
  rename:
    verbs: rename|update_{}_title
    about: Rename a {noun}|Change the title of a {noun}
    required: id|new_title
    say: "rename {it} {new_title}|change the name of {it} {new_title}|set the title of {it} {new_title}"
  move:
    verbs: set_{}_status|update_{}_status|move|change_{}_state
    about: Change the status of a {noun}|Move a {noun} to another stage
    required: id|status
    say: "set {it} to {status}|mark {it} as {status}|move {it} to {status}|change the status of {it} to {status}|put {it} in {status}|mark {it} {status}"
  postpone:
    verbs: reschedule|move|update_{}_time
    about: Reschedule a {noun}|Give a {noun} a new time
    required: id|moment
    say: "reschedule {it} to {=moment}|move {it} to {=moment}|postpone {it} to {=moment}|push {it} to {=moment}"
  annotate:
    verbs: add_{}_note|comment_on|reply_to|add_{}_comment
    about: Add a note to a {noun}|Write a comment on a {noun}|Reply to a {noun}
    required: id|text
    say: "add a note {text} to {it}|comment {text} on {it}|add a comment to {it} {~text}|reply to {it} with {text}|leave a note on {it} {~text}|write {text} on {it}"
  parts:
    verbs: get_{}_items|list_{}_members|get_{}_history|get_related_{}s|get_{}_stats
    about: Get the {part} of a {noun}
    required: id
    optional: limit
    say: "get the {@}{part} of {it}|show me the {@}{part} for {it}|what are the {@}{part} of {it}|give me the {part} in {it}|list the {part} on {it}"
  resize:
    verbs: scale|resize
    about: "{verb} a {noun}"
    required: word|quantity
    say: "{verb} the {word} {noun} to {quantity}|{verb} {word} to {quantity} units|{verb} {noun} {word} to {quantity}"
  score:
    verbs: rate|score|set_{}_rating
    about: Give a {noun} a rating
    required: id|quantity
    say: "rate {it} {quantity}|give {it} a rating of {quantity}|give {it} {quantity} stars"
  assign:
    verbs: assign|set_{}_owner|reassign
    about: Assign a {noun} to someone|Set the owner of a {noun}
    required: id|owner
    say: "assign {it} to {owner}|hand {it} to {owner}|give {it} to {owner}|make {owner} the owner of {it}|reassign {it} to {owner}"
  assign_by_id:
    verbs: transfer|assign
    about: Transfer a {noun} to a user|Assign a {noun} to a user
    required: id|user_id
    say: "assign {it} to {user_id}|transfer {it} to {user_id}"
  tag:
    verbs: tag|add_{}_tags|label
    about: Add tags to a {noun}|Label a {noun}
    required: id|tags
    say: "tag {it} as {=tags}|add the tags {=tags} to {it}|label {it} {=tags}|tag {it} with {=tags}"
  ask:
    verbs: request_{}_approval|request_{}_signature
    about: Ask people to approve a {noun}|Request approval of a {noun}
    required: id|people
    say: "ask {people} to approve {it}|request approval of {it} from {people}|request approval from {people} for {it}"
  share:
    verbs: share|forward
    about: Share a {noun} with someone|Give a person access to a {noun}
    required: id|email
    optional: role
    say: "share {it} with {email}|give {email} access to {it}|forward {it} to {email}"
  record:
    verbs: add_{}_units|record_{}_usage
    about: Record units against a {noun}|Add units to a {noun}
    required: id|quantity
    say: "record {quantity} units on {it}|add {quantity} units to {it}|book {quantity} units against {it}"
  file:
    verbs: add_{}_to_{group}|move_{}_to_{group}
    about: Add a {noun} to a {group}|Put a {noun} into a {group}
    required: group_id|id
    say: "add {it} to {group_id}|put {it} in {group_id}|move {it} into {group_id}"
  unfile:
    verbs: remove_{}_from_{group}
    about: Remove a {noun} from a {group}
    required: group_id|id
    say: "remove {it} from {group_id}|take {it} out of {group_id}"
# These are not about one kind of thing.
general:
  groups:
    verbs: list_{group}s|get_my_{group}s
    about: List the current user's {group}s
    gives: groups
    say: "list my {group}s|what {group}s do I have"
  new_group:
    verbs: create_{group}
    about: Create a {group} for a user
    required: me|title
    gives: group
    say: "create a {group} {title}|make me a new {group} {title}"
  me:
    verbs: get_current_user|get_my_profile|whoami
    about: Get the profile of the current user|Get the signed-in user
    gives: user
    say: "who am I|show my profile|what is my user name"
  person:
    verbs: find_user|search_people|lookup_employee|get_contact
    about: Find a user by name|Look up a person in the directory
    required: who
    gives: user
    say: "find {who}|look up {who}|find the user {who}|what is {who}'s email|get the contact details of {who}"
  broadcast:
    verbs: post_to_room|send_room_message|announce|chat_send
    about: Post a message in a chat room|Send a message to a group chat
    required: room|text
    say: "post {text} in {room}|send {text} to {room}|announce {text} in {room}|tell {room} {^text}|send a message to {room} {~text}|write in {room}: {_text}|notify {room} {^text}|let {room} know {^text}"
  history:
    verbs: get_room_messages|read_room
    about: Read the latest messages in a chat room
    required: room
    optional: limit
    say: "read the {@}messages in {room}|show the {@}messages from {room}|what was said in {room}"
  whisper:
    verbs: notify_user|send_private_message|message_user
    about: Send a private message to one user|Notify a user
    required: user_id|text
    say: "message {user_id} {text}|send {user_id} a private message {~text}|notify {user_id} {^text}|ping {user_id} with {text}|tell {user_id} {^text}"
  sms:
    verbs: send_sms|text_phone
    about: Send a text message to a phone
    required: phone|text
    say: "text {phone} {text}|send an SMS to {phone} {~text}"
  letter:
    verbs: send_email|email_contact|send_mail
    about: Send an email|Email someone
    required: email|subject|notes
    optional: copy
    say: "email {email} {subject} {notes}|send an email to {email} {subject} {~notes}|write to {email} {subject} {notes}"
  copy:
    verbs: copy_data|sync|transfer_files
    about: Copy data from one place to another
    required: source|target
    say: "copy {source} {target}|sync the data {target} {source}|copy {=source} {target}"
  open_file:
    verbs: read_file|get_file_contents
    about: Read a file
    required: path
    say: "read {path}|show me the file {path}|what is in {path}"
  save_file:
    verbs: write_file|save_text|append_to_file
    about: Write text to a file
    required: path|text
    say: "write {text} to {path}|save {text} in {path}|put {text} into the file {path}"
  local:
    verbs: get_opening_hours|get_local_time|get_air_quality
    about: Get the {part} of a city
    required: city
    say: "what is the {part} {city}|get the {part} {city}|tell me the {part} {city}"
  alarm:
    verbs: add_todo_alert|create_alarm|set_nudge
    about: Set an alert about something, on a day
    required: text|date
    say: "alert me {date} {^text}|set an alert {date}: {_text}|set an alarm {text} {date}|nudge me about {text} {date}"
leads: "|||||please |can you |could you please |I need to |I want to |I'd like you to |hi, "
joins: ", and | and |, then | and then |. Then |. Also |. After that, |, |; |. "
asides: "It is urgent|Our plans have changed|I am away until next week|This is for the audit|We talked about it before|Thanks a lot|That one is wrong"
