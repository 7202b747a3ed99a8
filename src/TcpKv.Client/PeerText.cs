namespace TcpKv.Client;

/// <summary>Makes a server's words safe for logs and terminals.</summary>
internal static class PeerText
{
    public const int MaxLength = 500;

    public static string Printable(string text) => string.Concat(text.Take(MaxLength).Select(c => char.IsControl(c) ? ' ' : c));
}
