"""Real releases from PyPI, before and after one ordinary installation. The real import is the oracle."""

import subprocess

import pytest

TARGET = ("--gpu", "A100", "--driver", "595.45.04")
TRANSFORMERS = ("torch==2.4.1", "numpy<2", "accelerate==1.2.1", "huggingface-hub==0.26.2", "peft==0.14.0")


def really_imports(environment, statement):
    return subprocess.run([environment / "bin/python", "-c", statement], capture_output=True).returncode == 0


@pytest.mark.parametrize(
    ("base", "healthy", "breaking", "statement", "named"),
    [
        (TRANSFORMERS, "transformers==4.46.3", "transformers==4.39.3", "import peft", "EncoderDecoderCache"),
        (
            ("diffusers==0.27.2",),
            "huggingface-hub==0.25.2",
            "huggingface-hub==0.26.2",
            "import diffusers",
            "cached_download",
        ),
        (
            ("torch==2.9.1", "numpy", "peft==0.17.1"),
            "transformers==4.57.3",
            "transformers==5.0.0",
            "import peft",
            "HybridCache",
        ),
        (
            ("transformers==4.57.3",),
            "huggingface-hub==0.36.0",
            "huggingface-hub==1.1.0",
            "import transformers",
            "refuses huggingface-hub",
        ),
        (("torch==2.4.1", "numpy<2"), "timm==1.0.9", "timm==0.3.2", "import timm", "torch._six"),
        (("flask==2.1.3",), "werkzeug==2.1.2", "werkzeug==3.0.3", "import flask", "url_quote"),
        (("gensim==4.3.2", "numpy<2"), "scipy==1.11.4", "scipy==1.13.1", "import gensim", "triu"),
        (
            ("webrtcvad-wheels==2.0.11.post1",),
            "setuptools==80.9.0",
            "setuptools==82.0.0",
            "import webrtcvad",
            "pkg_resources",
        ),
        (
            ("tensorboardX==2.4.1", "numpy<2", "six"),
            "protobuf==3.20.3",
            "protobuf==4.25.3",
            "import tensorboardX",
            "protobuf<3.21",
        ),
        (
            ("pyOpenSSL==22.0.0",),
            "cryptography==37.0.4",
            "cryptography==42.0.8",
            "import OpenSSL",
            "X509_V_FLAG",
        ),
        (
            ("openapi-schema-pydantic==1.2.4",),
            "pydantic==1.10.13",
            "pydantic==2.9.2",
            "import openapi_schema_pydantic",
            "Field",
        ),
        (
            ("pydantic-settings==2.5.2",),
            "pydantic==2.9.2",
            "pydantic==1.10.13",
            "import pydantic_settings",
            "pydantic 1.10.13",
        ),
        (("seaborn==0.11.2",), "matplotlib==3.8.4", "matplotlib==3.9.2", "import seaborn", "register_cmap"),
        (("chromadb==0.4.24",), "numpy==1.26.4", "numpy==2.0.2", "import chromadb", "float_"),
    ],
)
def test_one_installation_breaks_an_import(gpuready, installed, base, healthy, breaking, statement, named):
    environment = installed(*base, healthy)
    assert really_imports(environment, statement)
    assert gpuready("check", "--json", "--python", environment, *TARGET).ids("error") == []

    subprocess.run(["uv", "pip", "install", "-q", "--python", environment, breaking], check=True)
    assert not really_imports(environment, statement)
    findings = gpuready("check", "--json", "--python", environment, *TARGET).json["findings"]
    assert any(f["severity"] == "error" and named in f["summary"] for f in findings), findings


def test_keywords_in_a_script_and_between_packages(gpuready, installed, tmp_path):
    environment = installed(*TRANSFORMERS[:-1], "transformers==4.37.2")
    script = tmp_path / "train.py"
    script.write_text(
        "from transformers import TrainingArguments\nTrainingArguments('out', eval_strategy='no')\n"
    )
    assert not really_imports(environment, script.read_text())
    findings = gpuready("check", "--json", script, "--python", environment, *TARGET).json["findings"]
    said = {f["severity"]: f["summary"] for f in findings if f["id"] == "api-version-mismatch"}
    assert "eval_strategy" in said["error"]
    assert "dispatch_batches" in said["warning"]
