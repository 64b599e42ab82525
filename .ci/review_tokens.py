"""Reviews bearer tokens for a kube-apiserver, as EKS's authenticator does.

usage: review_tokens.py PORT CLUSTER ACCESS_ENTRY

A token is a presigned request for sts:GetCallerIdentity. EKS sends it to STS. This
signs it again with botocore and the keys in the environment, and compares the two.
The file ACCESS_ENTRY lists that identity's groups. Without it, there is no entry.
"""

import base64
import json
import os
import re
import sys
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlencode, urlsplit

from botocore.auth import SigV4QueryAuth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

PREFIX = "k8s-aws-v1."
PARAMETERS = {
    "Action",
    "Version",
    "X-Amz-Algorithm",
    "X-Amz-Credential",
    "X-Amz-Date",
    "X-Amz-Expires",
    "X-Amz-Security-Token",
    "X-Amz-SignedHeaders",
}


def is_valid(token: str, cluster: str) -> bool:
    if not token.startswith(PREFIX) or "=" in token:
        return False
    url = urlsplit(base64.urlsafe_b64decode(token[len(PREFIX) :] + "==").decode())
    query = dict(parse_qsl(url.query))
    signature = query.pop("X-Amz-Signature")
    host = re.fullmatch(r"sts\.([a-z0-9-]+)\.amazonaws\.com", url.netloc)
    age = datetime.now(UTC) - datetime.strptime(query["X-Amz-Date"], "%Y%m%dT%H%M%S%z")
    if not host or (url.scheme, url.path) != ("https", "/"):
        return False

    keys = Credentials(
        os.environ["AWS_ACCESS_KEY_ID"], os.environ["AWS_SECRET_ACCESS_KEY"]
    )
    signer = SigV4QueryAuth(keys, "sts", host[1])
    unsigned = url._replace(query=urlencode(query)).geturl()
    request = AWSRequest("GET", unsigned, headers={"x-k8s-aws-id": cluster})
    request.context["timestamp"] = query["X-Amz-Date"]
    text = signer.string_to_sign(request, signer.canonical_request(request))
    return (
        set(query) <= PARAMETERS
        and query["Action"] == "GetCallerIdentity"
        and query["X-Amz-Credential"] == signer.scope(request)
        and "x-k8s-aws-id" in query["X-Amz-SignedHeaders"].split(";")
        and 0 <= int(query["X-Amz-Expires"]) <= 900
        and age < timedelta(minutes=15)
        and signature == signer.signature(text, request)
    )


class Reviewer(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        cluster, access_entry = sys.argv[2], Path(sys.argv[3])
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        review["status"] = {"authenticated": False}
        if is_valid(review["spec"]["token"], cluster) and access_entry.exists():
            user = {"username": "iam-role", "groups": access_entry.read_text().split()}
            review["status"] = {"authenticated": True, "user": user}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(review).encode())


class Server(ThreadingHTTPServer):
    request_queue_size = 128


if __name__ == "__main__":
    Server(("127.0.0.1", int(sys.argv[1])), Reviewer).serve_forever()
