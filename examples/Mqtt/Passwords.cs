using System.Security.Cryptography;
using System.Text;

namespace Mqtt;

/// <summary>Stands for a database of users. With no password set, it lets everybody in.</summary>
internal sealed class Passwords(string? password, TimeProvider time)
{
    public static readonly TimeSpan LookUpTime = TimeSpan.FromMilliseconds(10);

    public async Task<bool> CheckAsync(ReadOnlyMemory<byte> given, CancellationToken cancellation)
    {
        if (password is null) return true;

        await Task.Delay(LookUpTime, time, cancellation);
        return CryptographicOperations.FixedTimeEquals(given.Span, Encoding.UTF8.GetBytes(password));
    }
}
