shift = json.loads(await pager_get_on_call({"service": "checkout"}))
person = json.loads(await people_find_employee({"email": shift["email"]}))
print(json.dumps({"on_call": person["name"], "manager": person["manager"]}))
