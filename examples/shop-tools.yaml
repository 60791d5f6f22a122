- name: find_customer
  description: Look up a customer by name
  inputs: {name: string}
  outputs: {customer_id: string}
- name: list_orders
  description: List a customer's orders
  inputs: {customer_id: string}
  outputs: {order_id: string, total: number}
  seconds: 2
- name: list_tickets
  description: Get a customer's open support tickets
  inputs: {customer_id: string}
  outputs: {ticket_id: string, subject: string}
  seconds: 3
- name: refund_order
  description: Refund an order
  inputs: {order_id: string}
  outputs: {receipt: string}
- name: track_parcel
  description: Say where an order's parcel is
  inputs: {order_id: string}
  outputs: {location: string}
  read_only: true
- name: close_ticket
  description: Close a support ticket
  inputs: {ticket_id: string}
  outputs: {status: string}
- name: send_email
  description: Send an email to a customer
  inputs: {customer_id: string, message: string}
  outputs: {status: string}
