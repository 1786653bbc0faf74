"""Runs on the AWS head: creates the account's private bucket for results, unless it exists, and prints its URI.

The bucket is not part of the stack. It outlives the stack, and a stack cannot be created while its bucket exists.
S3 blocks all public access to a new bucket, and the head's role cannot change that.
"""

import json
from contextlib import suppress
from pathlib import Path

import boto3


def main() -> None:
    region = json.loads((Path.home() / "ray_bootstrap_config.yaml").read_text())["provider"]["region"]
    account_id = boto3.client("sts", region).get_caller_identity()["Account"]
    s3, name = boto3.client("s3", region), f"gaitbench-{account_id}"
    location = {} if region == "us-east-1" else {"CreateBucketConfiguration": {"LocationConstraint": region}}
    with suppress(s3.exceptions.BucketAlreadyOwnedByYou):
        s3.create_bucket(Bucket=name, **location)
    print(f"s3://{name}")


if __name__ == "__main__":
    main()
