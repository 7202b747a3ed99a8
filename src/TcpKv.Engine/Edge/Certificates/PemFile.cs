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
        int line = 1, read = 0;
        for (Match begin = Boundary().Match(text); begin.Success; begin = Boundary().Match(text, read))
        {
            Match end = begin.NextMatch();
            var block = new PemBlock(file, blocks.Count + 1, line + Lines(text, read, begin.Index), begin.Groups["label"].Value, []);
            byte[] data = Decode(block, text, begin, end);
            RefuseStrayData(file, text[read..begin.Index], line, block.Number);
            blocks.Add(block with { Data = data });
            line += Lines(text, read, end.Index + end.Length);
            read = end.Index + end.Length;
        }
        if (blocks.Count > 0) RefuseStrayData(file, text[read..], line, blocks.Count + 1);
        return blocks;
    }

    private static int Lines(string text, int from, int to) => text.AsSpan(from..to).Count('\n');

    // Between blocks only comments may stand.
    private static void RefuseStrayData(LoadedFile file, string between, int firstLine, int number)
    {
        if (StrayData().Match(between) is not { Success: true } stray) return;

        string problem = stray.Groups["binary"].Success
            ? "is binary, as DER is, and the rest is PEM. Convert it to PEM"
            : "is Base64 with no lines such as -----BEGIN CERTIFICATE----- and -----END CERTIFICATE----- around it";
        throw file.Unusable($"block {number} (line {firstLine + Lines(between, 0, stray.Index)}) {problem}.");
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

    // In Base64, a certificate begins with MIG, MIH or MII, and a whole PEM file, as Kubernetes shows one, with LS0t.
    [GeneratedRegex(@"(?<binary>[\x01-\x06])|(MI[GHI]|LS0t)[A-Za-z0-9+/]{45}")]
    private static partial Regex StrayData();
}
