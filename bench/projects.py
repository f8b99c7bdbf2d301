"""Small Go and Rust projects whose dependencies an earlier step has fetched and built."""

import subprocess
import zipfile
from pathlib import Path

from lab import Lab, write

PACKAGES = 30
FUNCTIONS = 200
COMMIT = "git init -q && git add -A && git -c user.name=Bench -c user.email=bench@example.com commit -qm Files"


def shell(lab: Lab, folder: Path, script: str) -> None:
    subprocess.run(["bash", "-ec", script], cwd=folder, env=lab.env, check=True, capture_output=True)


def go(lab: Lab) -> Path:
    proxy, project = lab.root / "goproxy", lab.root / "work/go"
    versions = proxy / "example.com/dep/@v"
    write(versions, {"v1.0.0.mod": "module example.com/dep\n", "v1.0.0.info": '{"Version": "v1.0.0"}'})
    functions = "".join(f"func F{number}(x int) string {{ return fmt.Sprint(x + {number}) }}\n" for number in range(FUNCTIONS))
    with zipfile.ZipFile(versions / "v1.0.0.zip", "w") as module:
        for number in range(PACKAGES):
            module.writestr(f"example.com/dep@v1.0.0/p{number}/p.go", f'package p{number}\nimport "fmt"\n{functions}')
    imports = "".join(f'import _ "example.com/dep/p{number}"\n' for number in range(PACKAGES))
    write(project, {
        "go.mod": "module app\ngo 1.19\nrequire example.com/dep v1.0.0\n",
        "app_test.go": f'package app\nimport "testing"\nimport _ "net/http"\n{imports}func TestApp(t *testing.T) {{}}\n',
    })
    shell(lab, project, f"GOPROXY=file://{proxy} GOSUMDB=off GOFLAGS=-modcacherw go mod tidy; go test ./...; {COMMIT}")
    return project


def rust(lab: Lab) -> Path:
    source, project = lab.root / "crates", lab.root / "work/rust"
    functions = "".join(f'pub fn f{number}(x: u32) -> String {{ format!("{{}}", x + {number}) }}\n' for number in range(FUNCTIONS))
    for number in range(PACKAGES):
        write(source / f"p{number}", {"Cargo.toml": f'[package]\nname = "p{number}"\nedition = "2021"\n', "src/lib.rs": functions})
    shell(lab, source, COMMIT)
    dependencies = "".join(f'p{number} = {{ git = "file://{source}" }}\n' for number in range(PACKAGES))
    calls = "".join(f'    println!("{{}}", p{number}::f0(1));\n' for number in range(PACKAGES))
    write(project, {
        ".gitignore": "target\n",
        "Cargo.toml": f'[package]\nname = "app"\nedition = "2021"\n[dependencies]\n{dependencies}',
        "src/main.rs": f"fn main() {{\n{calls}}}\n",
    })
    shell(lab, project, f"cargo build; {COMMIT}")
    return project
