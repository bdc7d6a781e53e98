"""Fills the templates. Jinja escapes every name, and the scripts only ever set text."""

import base64
import gzip

import jinja2
from markupsafe import Markup

from tilewright.errors import printable
from tilewright.explanation import fusions, graphs, layout, memory, roofline, tiles
from tilewright.explanation.account import Account
from tilewright.explanation.back_ends import BACK_ENDS
from tilewright.explanation.times import Times
from tilewright.profiles.table import duration, quantity

# A longer view is compressed, and costs the browser nothing until it is opened.
LONGEST_PLAIN_VIEW = 150_000


def page(account: Account) -> str:
    back_end = BACK_ENDS[account.compiled.machine.back_end](account)
    times = Times(account, back_end.hertz)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "page"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "packed": _packed,
        "duration": lambda seconds: duration(seconds).replace("us", "\N{MICRO SIGN}s"),
        "quantity": lambda *parts: quantity(*parts).replace(" ", "\N{NO-BREAK SPACE}"),
        "printable": printable,
        "shape": tiles.shape_text,
    }
    environment.globals |= {
        "account": account,
        "back_end": back_end,
        "times": times,
        "stories": fusions.stories(account),
        "chart": roofline.Roofline(times, back_end.roofs(times.how == "measured")),
        "graphs": graphs,
        "layout": layout,
        "memory": memory,
        "roofline": roofline,
        "tiles": tiles,
    }
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment.get_template("page.html").render()


def _packed(view: Markup) -> Markup:
    if len(view) <= LONGEST_PLAIN_VIEW:
        return view
    data = base64.b64encode(gzip.compress(view.encode(errors="backslashreplace"), 6, mtime=0)).decode()
    return Markup('<script type="application/gzip">{}</script>').format(data)
