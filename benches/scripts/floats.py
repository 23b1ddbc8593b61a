import math

values = [math.sin(i * 0.01) * 100 + i % 7 for i in range(60000)]
mean = sum(values) / len(values)
spread = math.sqrt(sum((v - mean) ** 2 for v in values) / len(values))
smooth = 0.0
for v in values:
    smooth = 0.9 * smooth + 0.1 * v
rounded = [round(v, 2) for v in values[:10000]]
print(f"{mean:.3f} {spread:.3f} {smooth:.3f}", sorted(rounded)[5000])
