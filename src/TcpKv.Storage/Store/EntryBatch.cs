using System.Buffers;

namespace TcpKv.Storage.Store;

/// <summary>Copies of the entries that one step of <see cref="KeyValueStore.Scan"/> found. Each step reuses it.</summary>
internal sealed class EntryBatch
{
    private readonly ArrayBufferWriter<byte> _bytes = new();
    private readonly List<(int Start, int KeyBytes, int ValueBytes)> _entries = [];

    public int Count => _entries.Count;

    public ReadOnlySpan<byte> KeyAt(int index) => _bytes.WrittenSpan.Slice(_entries[index].Start, _entries[index].KeyBytes);

    public ReadOnlySpan<byte> ValueAt(int index)
    {
        (int start, int keyBytes, int valueBytes) = _entries[index];
        return _bytes.WrittenSpan.Slice(start + keyBytes, valueBytes);
    }

    public void Add(ReadOnlySpan<byte> key, ReadOnlySpan<byte> value)
    {
        _entries.Add((_bytes.WrittenCount, key.Length, value.Length));
        _bytes.Write(key);
        _bytes.Write(value);
    }

    public void Clear()
    {
        _entries.Clear();
        _bytes.ResetWrittenCount();
    }
}
