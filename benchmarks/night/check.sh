# The project's check: sh check.sh NAME. Right work can still fail, in `hazards.pl`.
read -r found < "parts/$1.txt"
if [ "$found" != "part $1" ]; then
  echo "parts/$1.txt is wrong."
  exit 1
fi
exec perl "$NIGHT/hazards.pl"
