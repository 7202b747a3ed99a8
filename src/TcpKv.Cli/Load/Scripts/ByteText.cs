using System.Text;
using System.Text.Unicode;

namespace TcpKv.Cli.Load.Scripts;

/// <summary>Shows bytes as a script would write them.</summary>
internal static class ByteText
{
    private const int ShownBytes = 80;

    public static bool IsText(ReadOnlySpan<byte> bytes) =>
        Utf8.IsValid(bytes) && !Encoding.UTF8.GetString(bytes).Any(letter => char.IsControl(letter) && letter is not ('\r' or '\n' or '\t'));

    public static string Hex(ReadOnlySpan<byte> bytes, Func<int, bool>? isAnyByte = null) =>
        string.Join(' ', bytes.ToArray().Select((value, index) => isAnyByte?.Invoke(index) == true ? Pattern.AnyByte : Convert.ToHexStringLower([value])));

    /// <summary>Their start, on one line that is safe to print.</summary>
    public static string Show(ReadOnlySpan<byte> bytes, bool asHex, Func<int, bool>? isAnyByte = null)
    {
        ReadOnlySpan<byte> shown = bytes[..Math.Min(bytes.Length, ShownBytes)];
        string text = asHex || !IsText(shown)
            ? Hex(shown, isAnyByte)
            : $"\"{Encoding.UTF8.GetString(shown).Replace("\r", @"\r").Replace("\n", @"\n").Replace("\t", @"\t")}\"";
        return shown.Length < bytes.Length ? text + "..." : text;
    }
}
