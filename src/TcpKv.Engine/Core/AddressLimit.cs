using System.Buffers.Binary;
using System.Net;
using System.Net.Sockets;
using System.Runtime.InteropServices;

namespace TcpKv.Engine.Core;

/// <summary>
/// Counts connections against <see cref="TcpServerOptions.MaxConnectionsPerAddress"/>. An address has an entry only while
/// it has a connection, so MaxConnections bounds the table. Any thread may call it.
/// </summary>
internal sealed class AddressLimit(int maxConnections)
{
    private const int SmallTable = 1024;

    private readonly Lock _gate = new();
    private readonly Dictionary<Key, int> _open = [];

    public int Addresses
    {
        get
        {
            lock (_gate) return _open.Count;
        }
    }

    /// <summary>Counts a connection. After true, and only then, call <see cref="Leave"/> when it closes.</summary>
    public bool TryEnter(IPAddress client)
    {
        var key = Key.Of(client);
        lock (_gate)
        {
            ref int open = ref CollectionsMarshal.GetValueRefOrAddDefault(_open, key, out _);
            if (open >= maxConnections) return false;

            open++;
            return true;
        }
    }

    public void Leave(IPAddress client)
    {
        var key = Key.Of(client);
        lock (_gate)
        {
            if (--_open[key] > 0) return;

            _open.Remove(key);
            if (_open.Capacity > SmallTable && _open.Count < _open.Capacity / 8) _open.TrimExcess(2 * _open.Count);
        }
    }

    /// <summary>An IPv4 address, or the /64 of an IPv6 one, since a single host is given that many.</summary>
    private readonly record struct Key(ulong Network, bool IsIPv6)
    {
        public static Key Of(IPAddress address)
        {
            if (address.IsIPv4MappedToIPv6) address = address.MapToIPv4();
            Span<byte> bytes = stackalloc byte[16];
            bytes.Clear();
            address.TryWriteBytes(bytes, out _);
            return new Key(BinaryPrimitives.ReadUInt64BigEndian(bytes), address.AddressFamily == AddressFamily.InterNetworkV6);
        }

        // HashCode has a random seed, so clients can't choose addresses that collide.
        public override int GetHashCode() => HashCode.Combine((uint)Network, (uint)(Network >> 32), IsIPv6);
    }
}
