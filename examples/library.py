"""A lending library's tools: typed functions, which `python examples/library.py` also serves over MCP."""

from datetime import date
from typing import Literal

from pydantic import BaseModel

from proctor.apps.planning import read_only


class Member(BaseModel):
    member_id: int
    name: str


class Loan(BaseModel):
    loan_id: int
    title: str
    status: Literal["open", "overdue", "returned"]


LOANS = [Loan(loan_id=7, title="Emma", status="overdue"), Loan(loan_id=8, title="Ulysses", status="open")]


def find_member(name: str) -> Member:
    """Find a member by name.

    Args:
        name: The member's name.
    """
    return Member(member_id=31, name=name)


def list_loans(member_id: int) -> list[Loan]:
    """List a member's loans."""
    return LOANS


@read_only
def get_loan(loan_id: int) -> Loan:
    """Get the details of a loan."""
    return {loan.loan_id: loan for loan in LOANS}[loan_id]


def renew_loan(loan_id: int, until: date) -> str:
    """Renew a loan until a later date."""
    return f"Loan {loan_id} is due on {until:%d %B %Y}"


def cancel_loan(loan_id: int) -> str:
    """Cancel a loan."""
    return f"Loan {loan_id} is cancelled"


def notify_member(member_id: int, message: str) -> str:
    """Send a message to a member."""
    return f"To {member_id}: {message}"


if __name__ == "__main__":
    from mcp.server.mcpserver import MCPServer

    server = MCPServer("library", log_level="WARNING")
    for tool in (find_member, list_loans, get_loan, renew_loan, cancel_loan, notify_member):
        server.add_tool(tool)
    server.run()
