import re
from collections import Counter

log = await read_log({"name": "api.log"})
errors = re.findall(r"GET (\S+) status=5\d\d customer=(\w+)", log)
paths = Counter(path for path, _ in errors)
customers = {customer for _, customer in errors}
worst = paths.most_common(1)[0][0]
print(json.dumps({"errors": len(errors), "customers": len(customers), "worst_path": worst}))
