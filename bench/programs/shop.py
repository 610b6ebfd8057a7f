"""A Flask application with one planted stall.

/price is quick. /search matches a pattern that backtracks, and the re module keeps the GIL for as
long as that takes, so every other request of the worker waits for it.
"""

import re

from flask import Flask, Response, jsonify, request

app = Flask(__name__)
PRICES = {f"item-{number}": number * 7 % 100 for number in range(1000)}
WORDS = re.compile(r"^(\w+\s?)*$")


def is_plain_words(text: str) -> bool:
    return WORDS.match(text) is not None


@app.get("/price/<name>")
def price(name: str) -> Response:
    return jsonify(name=name, price=PRICES[name], total=sum(PRICES.values()))


@app.get("/search")
def search() -> Response:
    query = request.args["q"]
    return jsonify([name for name in PRICES if query in name] if is_plain_words(query) else [])
