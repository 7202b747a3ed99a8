using System.Text.RegularExpressions;

namespace TcpKv.Cli.Load;

/// <summary>A URL, split into its server and its request target. <see cref="Uri"/> would normalize the target, which breaks a signed URL.</summary>
/// <param name="Origin">The scheme, host and port; null if only a path was given.</param>
/// <param name="Target">The path and query as they were typed, but for what a request line can't hold, which is percent-encoded.</param>
internal sealed partial record HttpUrl(Uri? Origin, string Target)
{
    /// <summary>The server as a Host header names it; null if only a path was given.</summary>
    public string? Host => Origin is null ? null
        : (Origin.HostNameType == UriHostNameType.IPv6 ? Origin.Host : Origin.IdnHost) + (Origin.IsDefaultPort ? "" : $":{Origin.Port}");

    /// <exception cref="FormatException">It is neither a path nor an HTTP URL. The message doesn't quote it.</exception>
    public static HttpUrl Parse(string text)
    {
        text = text.Split('#')[0].Trim();
        if (text.StartsWith('/'))
            return new HttpUrl(null, Escape(text));

        Match start = OriginPart().Match(text);
        if (!Uri.TryCreate(start.Value, UriKind.Absolute, out Uri? origin) || !HasUsableHost(origin))
            throw new FormatException("the URL is neither a path such as /health, nor a whole URL such as http://127.0.0.1:5000/health");
        if (origin.UserInfo != "")
            throw new FormatException("a user and password in a URL aren't sent. Give them as --Header \"Authorization: Basic ...\"");

        string target = text[start.Length..];
        return new HttpUrl(origin, Escape(target.StartsWith('/') ? target : "/" + target));
    }

    /// <summary><see cref="Uri"/> takes some international names that it then fails to encode.</summary>
    private static bool HasUsableHost(Uri origin)
    {
        try
        {
            return origin.IdnHost != "";
        }
        catch (UriFormatException)
        {
            return false;
        }
    }

    private static string Escape(string target) => Unsendable().Replace(target, found => Uri.EscapeDataString(found.Value));

    [GeneratedRegex(@"^https?://[^/?]+", RegexOptions.IgnoreCase)]
    private static partial Regex OriginPart();

    [GeneratedRegex("[^!-~]+")]
    private static partial Regex Unsendable();
}
