using System.Text;
using TcpKv.Storage.Store;

namespace TcpKv.Services.Tests.Store;

/// <summary>Short ways to make and read the entries of a store.</summary>
internal static class StoreText
{
    public const int Mb = 1 << 20;

    public static byte[] Key(int number) => Encoding.ASCII.GetBytes($"key:{number}");

    public static byte[] Bytes(int length, int seed)
    {
        byte[] bytes = new byte[length];
        new Random(seed).NextBytes(bytes);
        return bytes;
    }

    public static byte[]? Get(this KeyValueStore store, byte[] key)
    {
        using ValueReader? reader = store.Open(key);
        if (reader is null)
            return null;

        byte[] value = new byte[reader.Length];
        Assert.Equal(value.Length, reader.Read(value));
        return value;
    }

    /// <summary>Writes the keys from <paramref name="first"/> on until one is refused, and returns how many went in.</summary>
    public static int Fill(this KeyValueStore store, byte[] value, int first = 0)
    {
        int count = 0;
        while (store.TryWrite(Key(first + count), value))
            count++;
        return count;
    }

    public static List<string> ScanKeys(this KeyValueStore store, Action? betweenSteps = null)
    {
        List<string> keys = [];
        var batch = new EntryBatch();
        for (ulong? position = 0; position is { } from; betweenSteps?.Invoke())
        {
            position = store.Scan(from, batch);
            for (int i = 0; i < batch.Count; i++)
                keys.Add(Encoding.ASCII.GetString(batch.KeyAt(i)));
        }

        return keys;
    }
}
