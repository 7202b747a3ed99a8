using System.Security.Cryptography;
using System.Text;
using Microsoft.Extensions.Primitives;

namespace TcpKv.Services.Options;

/// <summary>The secret that a request must give in <c>Authorization: Bearer</c>. Nothing here can print it.</summary>
internal sealed class BearerToken(string text)
{
    private const int MaxCharacters = 4096;

    private readonly byte[] _secret = Encoding.ASCII.GetBytes(text);

    private static ReadOnlySpan<byte> Scheme => "Bearer "u8;

    /// <summary>Null if the option names no file.</summary>
    /// <exception cref="OptionException">The file doesn't hold a token that a client could send.</exception>
    public static BearerToken? Read(string option, string? path)
    {
        if (path is null)
            return null;

        var file = new TextFile(option, path);
        string text = file.Read().Trim();
        if (text.Length == 0)
            throw file.Unusable("it is empty.");
        if (text.Length > MaxCharacters || text.AsSpan().ContainsAnyExceptInRange(' ', '~'))
            throw file.Unusable($"a token is one line of up to {MaxCharacters} printable ASCII characters.");

        return new BearerToken(text);
    }

    /// <summary>Checks the header in constant time, so that the timing reveals nothing of the secret.</summary>
    /// <param name="authorization">The header's value, trimmed.</param>
    public bool Accepts(ReadOnlySpan<byte> authorization)
    {
        if (authorization.Length < Scheme.Length || !Ascii.EqualsIgnoreCase(authorization[..Scheme.Length], Scheme))
            return false;

        // FixedTimeEquals returns at once if the lengths differ, so in that case the secret is compared with itself.
        ReadOnlySpan<byte> given = authorization[Scheme.Length..].TrimStart((byte)' ');
        bool hasItsLength = given.Length == _secret.Length;
        return CryptographicOperations.FixedTimeEquals(hasItsLength ? given : _secret, _secret) & hasItsLength;
    }

    /// <summary>Every value must be right, so that one request can't try several.</summary>
    public bool Accepts(StringValues authorization) =>
        authorization.Count > 0 && authorization.All(value => Accepts(Encoding.UTF8.GetBytes(value ?? "")));
}
