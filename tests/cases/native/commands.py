import os
import shutil
import subprocess
import tempfile

SCRIPT = """
set -e
printf '#!/bin/sh\\necho ran\\n' > tool; chmod +x tool; ./tool
touch -d 2020-01-02 tool; cp -p tool copy; date -r copy +%F
mkdir -p deep/er; mv copy deep/er; tar czf all.tgz deep; rm -r deep; tar xzf all.tgz; ls deep/er
printf 'b\\na\\nb\\n' > list; sed -i s/a/c/ list; sort list | uniq | wc -l
cat <(echo piped) > /dev/stdout
timeout 0.1 sleep 60 || echo timed out
sleep 60 & kill $!
test -f "$(mktemp)"
if command -v git > /dev/null; then git init --quiet repository; fi
python3 -c 'print("python")'
"""
done = subprocess.run(["bash", "-c", SCRIPT], capture_output=True, text=True)
assert done.stdout == "ran\n2020-01-02\ncopy\n2\npiped\ntimed out\npython\n", done
assert done.returncode == 0, done

shutil.copy2("tool", tempfile.gettempdir())
assert os.stat(tempfile.gettempdir() + "/tool").st_mtime == 1577923200
os.truncate("list", 1)
assert os.path.getsize("list") == 1

process = subprocess.Popen(["sleep", "60"], start_new_session=True)
os.killpg(process.pid, 15)
assert process.wait() == -15
