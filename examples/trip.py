"""Made-up tools for examples/trip.yaml. A tool may be a plain function or an async one."""

import asyncio
import time


async def find_train(city):
    await asyncio.sleep(0.03)
    return f"08:25 to {city}"


def find_hotel(city):
    time.sleep(0.05)
    return f"a room in the middle of {city}"


def forecast(city):
    return {"city": city, "sky": "rain"}


def packing_list(sky):
    return ["boots", "umbrella" if sky == "rain" else "sunglasses"]


def send_outline(to, results):
    return f"To {to}: take the {results['look']['trains']}, and bring {' and '.join(results['pack'])}."
