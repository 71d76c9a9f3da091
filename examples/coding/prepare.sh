#!/bin/sh
# Makes the git repository that the mission changes.
set -e
cd "$(dirname "$0")"
[ ! -e repository ] || exit 0
cp -R project repository
cd repository
git init --quiet --initial-branch=main
git add .
git -c user.name=Example -c user.email=example@localhost commit --quiet --message "Parse dates"
