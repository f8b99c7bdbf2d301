"""Signs each request on standard input again with botocore. Prints its scope, or fails if the signatures differ."""

import base64
import hashlib
import json
import re
import sys
from typing import Any

from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

AUTHORIZATION = re.compile(r"AWS4-HMAC-SHA256 Credential=(\w+)/\d+/(.+)/(.+)/aws4_request, SignedHeaders=(.+), Signature=(\w+)")


def verified_scope(sent: dict[str, Any], keys: dict[str, str]) -> str:
    headers, body = sent["headers"], base64.b64decode(sent["body"])
    match = AUTHORIZATION.fullmatch(headers["authorization"])
    assert match, headers["authorization"]
    key_id, region, service, names, signature = match.groups()
    signed = {name: headers[name] for name in names.split(";")}
    assert all(name in signed for name in headers if name == "host" or name.startswith("x-amz-")), names
    # botocore believes this header.
    assert headers["x-amz-content-sha256"] == hashlib.sha256(body).hexdigest(), "the body's hash differs"

    request = AWSRequest(sent["method"], f"http://{headers['host']}{sent['target']}", headers=signed, data=body)
    request.context["timestamp"] = headers["x-amz-date"]
    auth = SigV4Auth(Credentials(key_id, keys[key_id]), service, region)
    expected = auth.signature(auth.string_to_sign(request, auth.canonical_request(request)), request)
    assert signature == expected, f"the signature of {sent['target']} differs"
    return f"{region}/{service}"


given = json.load(sys.stdin)
for each in given["requests"]:
    print(verified_scope(each, given["keys"]))
