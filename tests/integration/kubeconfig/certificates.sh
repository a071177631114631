#!/usr/bin/env bash
# Makes the keys and certificates of the kubeconfig tests in the present folder: NAME.key and NAME.crt for each.
set -euo pipefail

cat >openssl.cnf <<'END'
[req]
distinguished_name = any
[ca]
default_ca = any
[any]
database = index
serial = serial
new_certs_dir = .
policy = policy
default_md = default
default_days = 2
unique_subject = no
[policy]
commonName = supplied
END
export OPENSSL_CONF=openssl.cnf
: >index
echo 01 >serial

# issue NAME ISSUER KEY EXTENSIONS [FLAG...]: the extensions are separated by spaces, and the flags go to `openssl ca`.
issue() {
  local name=$1 issuer=$2 key=(-newkey "$3") signer=(-cert "$2.crt")
  [[ $3 != P-* ]] || key=(-newkey ec -pkeyopt "ec_paramgen_curve:$3")
  [[ $issuer != "$name" ]] || signer=(-selfsign)
  tr ' ' '\n' <<<"subjectKeyIdentifier=hash $4" >extensions
  shift 4
  openssl req -new -nodes "${key[@]}" -subj "/CN=$name" -keyout "$name.key" -out request
  openssl ca -batch -notext -in request -keyfile "$issuer.key" "${signer[@]}" -extfile extensions -out "$name.crt" "$@"
}

# issue_v1 NAME [FLAG...]: a certificate of X.509 version 1, which OpenSSL makes only on request since 3.2.
issue_v1() {
  local name=$1 version=()
  shift
  [[ $(openssl req -help 2>&1) != *-x509v1* ]] || version=(-x509v1)
  openssl req -x509 ${version[@]+"${version[@]}"} -nodes -newkey rsa:2048 -subj "/CN=$name" -keyout "$name.key" -out "$name.crt" "$@"
  [[ $(openssl x509 -in "$name.crt" -noout -text) == *"Version: 1 "* ]]
}

# server NAME ISSUER [KEY [EXTENSIONS [FLAG...]]]: the API server presents it to those who ask for NAME.test.
server() {
  issue "$1" "$2" "${3:-P-256}" "subjectAltName=DNS:$1.test ${4:-}" "${@:5}"
  echo "$1" >>servers
}

# root NAME KEY EXTENSIONS [FLAG...]: a root, with the server under-NAME.
root() {
  issue "$1" "$1" "${@:2}"
  server "under-$1" "$1"
}

# intermediate NAME ISSUER EXTENSIONS [FLAG...]: an intermediate, with the server under-NAME, which sends it along.
intermediate() {
  issue "$1" "$2" P-256 "${@:3}"
  server "under-$1" "$1"
  cat "$1.crt" >>"under-$1.crt"
}

authority=basicConstraints=critical,CA:TRUE
past=(-startdate 20190101000000Z -enddate 20200101000000Z)
future=(-startdate 20480101000000Z -enddate 20490101000000Z)

root ca P-256 $authority
root p521-ca P-521 $authority -md sha512
root rsa-ca rsa:2048 $authority
root rsa1024-ca rsa:1024 $authority
root expired-ca P-256 $authority "${past[@]}"
root non-ca P-256 basicConstraints=CA:FALSE
root unmarked-ca P-256 ''
root non-signing-ca P-256 "$authority keyUsage=digitalSignature"
root clients-only-ca P-256 "$authority extendedKeyUsage=clientAuth"
root critical-ca P-256 "$authority 1.2.3.4=critical,ASN1:NULL"
root permitting-ca P-256 "$authority nameConstraints=critical,permitted;DNS:test"
root excluding-ca P-256 "$authority nameConstraints=critical,permitted;DNS:example"
issue last-ca last-ca P-256 $authority,pathlen:0
issue p384-ca p384-ca P-384 $authority
issue_v1 v1-ca
server under-v1-ca v1-ca
openssl req -x509 -key expired-ca.key -subj /CN=expired-ca -addext $authority -out renewed-ca.crt
openssl req -x509 -key non-ca.key -subj /CN=ca -addext $authority -out namesake-ca.crt

intermediate middle ca $authority
intermediate expired-middle ca $authority "${past[@]}"
intermediate non-ca-middle ca basicConstraints=CA:FALSE
intermediate non-signing-middle ca "$authority keyUsage=digitalSignature"
intermediate excess-middle last-ca $authority

server p521 p521-ca P-521 '' -md sha512
server ed25519 ca ed25519
server rsa1024 ca rsa:1024
server p256-sha512 ca P-256 '' -md sha512
server p384-sha512 p384-ca P-384 '' -md sha512
server sha1 rsa-ca P-256 '' -md sha1
server self-signed self-signed P-256 $authority
server expired-self-signed expired-self-signed P-256 $authority "${past[@]}"
server marked-as-ca ca P-256 $authority
server marked-as-ca-under-expired expired-ca P-256 $authority
server marked-as-ca-and-excluded excluding-ca P-256 $authority
server marked-as-ca-under-middle middle P-256 $authority
cat middle.crt >>marked-as-ca-under-middle.crt
server any-usage ca P-256 extendedKeyUsage=anyExtendedKeyUsage
server client-usage ca P-256 extendedKeyUsage=clientAuth
server critical ca P-256 1.2.3.4=critical,ASN1:NULL
server critical-policy ca P-256 certificatePolicies=critical,1.2.3.4
server expired ca P-256 '' "${past[@]}"
server early ca P-256 '' "${future[@]}"
issue misnamed misnamed P-256 "$authority subjectAltName=DNS:other.test"
issue nameless.test ca P-256 ''
issue_v1 v1 -CA ca.crt -CAkey ca.key
cp nameless.test.crt nameless.crt
cp nameless.test.key nameless.key
printf '%s\n' misnamed nameless v1 >>servers

# Clients, whose user is their name. Those of servers that state no usage do for clients too.
issue alice ca P-256 extendedKeyUsage=clientAuth
issue bob ca P-384 extendedKeyUsage=clientAuth
openssl rsa -in v1.key -traditional -out v1.pkcs1
openssl ec -in p521.key -out p521.sec1
openssl ec -in alice.key -no_public -out alice.bare
openssl pkey -in alice.key -aes128 -passout pass:secret -out alice.encrypted
{ openssl ecparam -name prime256v1 && openssl ec -in alice.key; } >alice.with-parameters
cat alice.key alice.crt >alice.both
