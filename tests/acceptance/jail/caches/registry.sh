#!/bin/bash
# Fills the current folder with one small package for each registry. $REGISTRY is where it will be served.
set -eu
mkdir -p make && cd make

for name in tiny extra; do
    mkdir -p package ../npm
    echo "{\"name\": \"$name\", \"version\": \"1.0.0\"}" > package/package.json
    tar -czf "../$name.tgz" package
    sum=$(sha1sum < "../$name.tgz" | cut -d' ' -f1)
    echo "{\"name\": \"$name\", \"dist-tags\": {\"latest\": \"1.0.0\"}, \"versions\": {\"1.0.0\": {\"name\": \"$name\",
        \"version\": \"1.0.0\", \"dist\": {\"tarball\": \"$REGISTRY/$name.tgz\", \"shasum\": \"$sum\"}}}}" > "../npm/$name"
done

mkdir -p package/bin ../npm/pnpm
echo '{"name": "pnpm", "version": "10.0.0", "bin": {"pnpm": "bin/pnpm.cjs"}}' > package/package.json
echo 'console.log("tiny pnpm")' > package/bin/pnpm.cjs
tar -czf ../pnpm.tgz package
echo "{\"dist\": {\"tarball\": \"$REGISTRY/pnpm.tgz\"}}" > ../npm/pnpm/10.0.0

mkdir -p tiny-1.0.dist-info ../simple/tiny
echo 'NAME = "tiny"' > tiny.py
printf 'Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n' > tiny-1.0.dist-info/METADATA
printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' > tiny-1.0.dist-info/WHEEL
printf 'tiny.py,,\n' > tiny-1.0.dist-info/RECORD
python3 -m zipfile -c ../tiny-1.0-py3-none-any.whl tiny.py tiny-1.0.dist-info
echo '<a href="/tiny-1.0-py3-none-any.whl">tiny</a>' > ../simple/tiny/index.html

module=example.com/tiny@v1.0.0 versions=../go/example.com/tiny/@v
mkdir -p $module $versions
echo 'module example.com/tiny' | tee $module/go.mod > $versions/v1.0.0.mod
echo 'package tiny' > $module/tiny.go
echo '{"Version": "v1.0.0"}' > $versions/v1.0.0.info
python3 -c 'import sys, zipfile; z = zipfile.ZipFile(sys.argv[1], "w"); [z.write(f) for f in sys.argv[2:]]; z.close()' \
    $versions/v1.0.0.zip $module/*

mkdir -p tiny-1.0.0/src ../crates/ti/ny
printf '[package]\nname = "tiny"\nversion = "1.0.0"\n' > tiny-1.0.0/Cargo.toml
touch tiny-1.0.0/src/lib.rs
tar -czf ../tiny.crate tiny-1.0.0
sum=$(sha256sum < ../tiny.crate | cut -d' ' -f1)
echo "{\"dl\": \"$REGISTRY/{crate}.crate\"}" > ../crates/config.json
echo "{\"name\": \"tiny\", \"vers\": \"1.0.0\", \"deps\": [], \"features\": {}, \"cksum\": \"$sum\"}" > ../crates/ti/ny/tiny

mkdir -p ../maven/com/example/tiny/1
echo '<project><modelVersion>4.0.0</modelVersion><groupId>com.example</groupId><artifactId>tiny</artifactId>
    <version>1</version><packaging>pom</packaging></project>' > ../maven/com/example/tiny/1/tiny-1.pom
