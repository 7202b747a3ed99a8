using System.Net.Security;
using System.Security.Authentication;
using System.Security.Cryptography.X509Certificates;

namespace TcpKv.Cli;

/// <summary>Why TLS failed, in terms of the tool's flags.</summary>
internal static class TlsTrouble
{
    private const X509ChainStatusFlags UnknownAuthority = X509ChainStatusFlags.UntrustedRoot | X509ChainStatusFlags.PartialChain;

    public static AuthenticationException Refusal(string name, X509Certificate2? certificate, X509Chain? chain, SslPolicyErrors errors)
    {
        if (certificate is null)
            return new AuthenticationException("The server showed no certificate.");

        List<string> reasons = [.. (chain?.ChainStatus ?? []).Select(status => Explain(status, certificate)).Distinct()];
        if (errors.HasFlag(SslPolicyErrors.RemoteCertificateNameMismatch))
            reasons.Add($"its name is {NamesOf(certificate)}, not {name} (give the right one as --TlsServerName)");
        return new AuthenticationException(PlainText.Of($"The server's certificate was refused: {string.Join("; ", reasons)}."));
    }

    /// <summary>The platform wraps the cause in exceptions that only say to look inside.</summary>
    public static string Describe(Exception error)
    {
        string cause = error.GetBaseException().Message.TrimEnd('.');
        bool mayWantCertificate = cause.Contains("alert", StringComparison.OrdinalIgnoreCase);
        return $"TLS failed. {cause}{(mayWantCertificate ? ". The server may want a --TlsCertificate that it trusts" : "")}";
    }

    private static string Explain(X509ChainStatus status, X509Certificate2 certificate) => status.Status switch
    {
        var flags when (flags & UnknownAuthority) != 0 => $"its issuer, {certificate.Issuer}, is not trusted (give the authority as --TlsCa)",
        X509ChainStatusFlags.NotTimeValid =>
            $"it or its authority has expired or is not valid yet (it runs from {certificate.NotBefore.ToUniversalTime():u} to {certificate.NotAfter.ToUniversalTime():u})",
        _ => status.StatusInformation.Trim(),
    };

    private static string NamesOf(X509Certificate2 certificate) =>
        certificate.Extensions.OfType<X509SubjectAlternativeNameExtension>().FirstOrDefault() is { } names
            ? string.Join(" or ", names.EnumerateDnsNames().Concat(names.EnumerateIPAddresses().Select(address => address.ToString())).Take(8))
            : certificate.Subject;
}
