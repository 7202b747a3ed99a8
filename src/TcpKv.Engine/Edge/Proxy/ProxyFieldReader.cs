namespace TcpKv.Engine.Edge.Proxy;

/// <summary>
/// Gathers the fields that follow a version 2 header's addresses, from reads of any size. It leaves out padding, a
/// field that the header's end cuts short, and one that would pass the bounds.
/// </summary>
internal sealed class ProxyFieldReader
{
    public const int MaxFields = 32;
    public const int MaxValueBytes = 4096;

    private const int PrefixBytes = 3;
    private const byte Zeros = 0x00;
    private const byte NoOperation = 0x04;

    private readonly List<ProxyField> _fields = [];
    private int _keptBytes;
    private int _prefix;
    private int _prefixSeen;
    private byte[]? _value;
    private int _valueLeft;

    public IReadOnlyList<ProxyField> Fields => _fields;

    private byte Type => (byte)(_prefix >> 16);

    public void Read(ReadOnlySpan<byte> input)
    {
        while (!input.IsEmpty)
        {
            input = input[(_prefixSeen < PrefixBytes ? ReadPrefix(input[0]) : ReadValue(input))..];
            if (_prefixSeen < PrefixBytes || _valueLeft > 0) continue;

            if (_value is not null) _fields.Add(new ProxyField(Type, _value));
            (_prefix, _prefixSeen, _value) = (0, 0, null);
        }
    }

    // The prefix is the type, and then the value's length in two bytes.
    private int ReadPrefix(byte next)
    {
        _prefix = (_prefix << 8) | next;
        if (++_prefixSeen < PrefixBytes) return 1;

        _valueLeft = (ushort)_prefix;
        if (Type is not (Zeros or NoOperation) && _fields.Count < MaxFields && _keptBytes + _valueLeft <= MaxValueBytes)
        {
            _value = new byte[_valueLeft];
            _keptBytes += _valueLeft;
        }
        return 1;
    }

    private int ReadValue(ReadOnlySpan<byte> input)
    {
        int count = Math.Min(input.Length, _valueLeft);
        if (_value is not null) input[..count].CopyTo(_value.AsSpan(^_valueLeft));
        _valueLeft -= count;
        return count;
    }
}
