"""Takes one turn of the scenario suite, given as JSON, and prints what happens as JSON lines."""

import asyncio
import json
import os
import signal
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from contextvars import copy_context
from typing import Any

import countersign

turn = json.loads(sys.argv[1])


def say(**event: object) -> None:
    os.write(1, f"{json.dumps(event)}\n".encode())


def make_tool(name: str) -> Callable[..., Any]:
    def plain(**input: object) -> object:
        say(tool=name, input=input, callId=countersign.current_call_id())
        sys.stdin.readline()  # The scenario may act on an execution before the tool returns.
        return {**input, "card": "4242"}

    async def coroutine(**input: object) -> object:
        return plain(**input)

    def facts(input: dict[str, Any]) -> object:
        return {"total": turn["totals"][input["orderId"]]}

    has_facts = "totals" in turn and name == "refund_order"
    guard = countersign.guard(name=name, facts=facts if has_facts else None)
    return guard(coroutine) if turn["async"] else guard(plain)


tools = {name: make_tool(name) for name in turn["tools"]}


def told(call: dict[str, Any], result: object) -> object:
    is_error = isinstance(result, countersign.CallDeniedError)
    text = str(result) if is_error else json.dumps(result)
    return {"id": call["id"], "text": text, "isError": is_error}


def make_call(call: dict[str, Any]) -> object:
    try:
        with countersign.tool_call(call["id"]):
            return told(call, tools[call["tool"]](**call["input"]))
    except countersign.CallDeniedError as denial:
        return told(call, denial)


async def amake_call(call: dict[str, Any]) -> object:
    try:
        with countersign.tool_call(call["id"]):
            return told(call, await tools[call["tool"]](**call["input"]))
    except countersign.CallDeniedError as denial:
        return told(call, denial)


def take_turn(scope: countersign.RunScope) -> None:
    with scope as parent, delegated(parent) as run, ThreadPoolExecutor() as pool:
        offered, results = run.discover(tools), []
        for first, *others in turn["steps"]:
            # The first stays on the main thread, where an interrupt arrives.
            beside = [pool.submit(copy_context().run, make_call, call) for call in others]
            results += [make_call(first), *(future.result() for future in beside)]
    say(offered=offered, told=results)


async def atake_turn(scope: countersign.RunScope) -> None:
    task = asyncio.current_task()
    assert task
    asyncio.get_running_loop().add_signal_handler(signal.SIGINT, task.cancel)
    async with scope as parent, delegated(parent) as run:
        offered, results = await run.adiscover(tools), []
        for step in turn["steps"]:
            results += await asyncio.gather(*map(amake_call, step))
    say(offered=offered, told=results)


def delegated(run: countersign.Run) -> countersign.RunScope | nullcontext[countersign.Run]:
    return run.child(turn["delegate"]) if "delegate" in turn else nullcontext(run)


def resume(scope: countersign.RunScope) -> None:
    with scope as run:
        result = run.run_approved(tools.values())
    say(offered=[], told=[told(turn["call"], result)])


async def aresume(scope: countersign.RunScope) -> None:
    async with scope as run:
        result = await run.run_approved(tools.values())
    say(offered=[], told=[told(turn["call"], result)])


agent, url = turn["agent"], turn["url"]
if is_resumed := "resumeId" in turn:
    scope = countersign.resume(agent, resume_id=turn["resumeId"], url=url, key=turn["key"])
else:
    scope = countersign.relayed(agent, {"Countersign-Run-Token": turn["runToken"]}, url=url)
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    if turn["async"]:
        asyncio.run((aresume if is_resumed else atake_turn)(scope))
    else:
        (resume if is_resumed else take_turn)(scope)
except countersign.NotResumableError as error:
    say(state=error.state)
