using System.IO.Hashing;
using System.Text;

namespace TcpKv.Client;

/// <summary>
/// Assigns keys to servers by rendezvous hashing. A server's score for a key is XXH64 of the key, seeded with XXH64
/// (seed 0) of the server's name in UTF-8, and the highest unsigned score wins. This rule will not change, since stored
/// keys depend on it.
/// </summary>
/// <remarks>The order of the names doesn't matter, and one more server takes an equal share from each of the others.</remarks>
public sealed class ShardMap
{
    private readonly long[] _seeds;

    /// <summary>Creates the map for servers with these names, usually <see cref="ServerAddress.ShardName"/>.</summary>
    /// <exception cref="ArgumentException">There is no name, or one occurs twice.</exception>
    public ShardMap(IEnumerable<string> names)
    {
        string[] all = [.. names];
        if (all.Length == 0)
            throw new ArgumentException("At least one server is needed.");
        if (all.CountBy(name => name).FirstOrDefault(entry => entry.Value > 1).Key is { } repeated)
            throw new ArgumentException($"The server '{repeated}' is listed twice.");

        _seeds = Array.ConvertAll(all, name => (long)XxHash64.HashToUInt64(Encoding.UTF8.GetBytes(name)));
    }

    /// <summary>Gives the position, among the names, of the server that holds <paramref name="key"/>.</summary>
    public int IndexOf(ReadOnlySpan<byte> key)
    {
        if (_seeds.Length == 1)
            return 0;

        int winner = 0;
        ulong highest = 0;
        for (int index = 0; index < _seeds.Length; index++)
        {
            ulong score = XxHash64.HashToUInt64(key, _seeds[index]);
            if (score > highest)
                (winner, highest) = (index, score);
        }

        return winner;
    }
}
