"""MLflow's own server, as the app `fairfront`, with one addition: a view of the front survives a reload."""

import json

from fastapi import FastAPI
from flask import Response, request
from mlflow.server import app
from mlflow.server.fastapi_app import create_fastapi_app

from fairfront.tracking.links import VIEW_NAMES

# MLflow adds these to a view's address, and then ignores the view's charts whenever it finds one there.
_ADDED = "searchFilter orderByKey orderByAsc startTime lifecycleFilter modelVersionFilter datasetsFilter"
_SCRIPT = f"""<script>{{
const [path, query] = location.hash.split("?"), given = new URLSearchParams(query);
if ({json.dumps(list(VIEW_NAMES))}.includes(given.get("viewStateShareKey"))) {{
  for (const name of {json.dumps(_ADDED.split())}) given.delete(name);
  history.replaceState(history.state, "", `${{path}}?${{given}}`);
}}
}}</script>"""


def _with_script(response: Response) -> Response:
    if request.endpoint == "serve" and response.status_code == 200:
        response.direct_passthrough = False
        response.set_data(response.get_data(as_text=True).replace("<head>", f"<head>{_SCRIPT}", 1))
        # Its tag is that of the unchanged page, which a browser may hold.
        response.headers.remove("ETag")
    return response


def create_app() -> FastAPI:
    app.after_request(_with_script)
    return create_fastapi_app(app)
