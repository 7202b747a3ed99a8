using System.Collections.Concurrent;

/// <summary>Each meter's last reading.</summary>
internal sealed class Readings
{
    private const int MaxMeters = 1_000_000;

    private readonly ConcurrentDictionary<string, double> _values = new();
    private int _count;

    public int Count => Volatile.Read(ref _count);

    public double? Find(string meter) => _values.TryGetValue(meter, out double value) ? value : null;

    public bool TryRecord(string meter, double value)
    {
        if (_values.ContainsKey(meter)) _values[meter] = value;
        else if (Count >= MaxMeters) return false;
        else if (_values.TryAdd(meter, value)) Interlocked.Increment(ref _count);
        return true;
    }
}
