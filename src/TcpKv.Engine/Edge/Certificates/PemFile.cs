using System.Security.Cryptography;
using System.Text;
using System.Text.RegularExpressions;

namespace TcpKv.Engine.Edge.Certificates;

/// <summary>One block of a PEM file. <paramref name="Number"/> and <paramref name="Line"/> count from 1.</summary>
internal sealed record PemBlock(LoadedFile File, int Number, int Line, string Label, byte[] Data)
{
    public bool IsCertificate => Label is "CERTIFICATE" or "X509 CERTIFICATE";

    public bool IsPrivateKey => Label is "PRIVATE KEY" or "RSA PRIVATE KEY" or "EC PRIVATE KEY" || IsEncryptedKey;

    public bool IsEncryptedKey => Label == "ENCRYPTED PRIVATE KEY";

    public string ToPem() => PemEncoding.WriteString(Label, Data);

    public override string ToString() => $"block {Number} ({Label}, line {Line})";
}

/// <summary>
/// Splits a PEM file into its blocks, however its parts were joined: with byte-order marks, in UTF-16, or with no line
/// break between them. The platform's reader passes over whatever it can't read. This one gives every block, or throws.
/// </summary>
internal static partial class PemFile
{
    /// <summary>None for a file of another kind.</summary>
    /// <exception cref="IOException">A block is damaged. The message names the file and the block.</exception>
    public static List<PemBlock> ReadBlocks(LoadedFile file)
    {
        // PEM is ASCII, so dropping the zeros reads UTF-16 too, even where only a part of the file is in it.
        string text = Encoding.Latin1.GetString(file.Bytes).Replace("\0", "", StringComparison.Ordinal);
        var blocks = new List<PemBlock>();
        int line = 1, counted = 0;
        for (Match begin = Boundary().Match(text); begin.Success; begin = begin.NextMatch().NextMatch())
        {
            line += text.AsSpan(counted, begin.Index - counted).Count('\n');
            counted = begin.Index;
            var block = new PemBlock(file, blocks.Count + 1, line, begin.Groups["label"].Value, []);
            blocks.Add(block with { Data = Decode(block, text, begin, begin.NextMatch()) });
        }
        if (blocks.Count > 0 && Binary().Match(text) is { Success: true } binary)
            throw file.Unusable($"line {1 + text.AsSpan(0, binary.Index).Count('\n')} is binary, as DER is, and the rest is PEM. Convert that part to PEM.");

        return blocks;
    }

    private static byte[] Decode(PemBlock block, string text, Match begin, Match end)
    {
        if (begin.Groups["kind"].Value != "BEGIN") throw Damaged(block, "has an END line and no BEGIN line");
        if (end.Groups["kind"].Value != "END" || end.Groups["label"].Value != block.Label) throw Damaged(block, "has no END line of its own");
        if (begin.Groups["comment"].Success) throw Damaged(block, "is commented out. Remove it");

        string body = text[(begin.Index + begin.Length)..end.Index];
        if (body.Contains("Proc-Type: 4,ENCRYPTED", StringComparison.Ordinal))
            throw Damaged(block, "is encrypted in OpenSSL's old way. Convert it with: openssl pkcs8 -topk8");
        try
        {
            return Convert.FromBase64String(body.Trim('-'));
        }
        catch (FormatException)
        {
            throw Damaged(block, "isn't Base64 between two lines that begin and end in five dashes");
        }
    }

    private static IOException Damaged(PemBlock block, string problem) => block.File.Unusable($"{block} {problem}.");

    // A word processor makes longer dashes of the hyphens: in UTF-8, E2 80 and one more byte. Such a block must not pass for a comment.
    [GeneratedRegex(@"(?<comment>#[ \t-]{0,20})?(--|\xE2\x80[\x90-\x95]|[\x96\x97])(?<kind>BEGIN|END) (?<label>[A-Z0-9]+( [A-Z0-9]+){0,5})")]
    private static partial Regex Boundary();

    [GeneratedRegex(@"[\x01-\x06]")]
    private static partial Regex Binary();
}
